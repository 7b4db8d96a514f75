//! Finds all that touches the scores of one attention, from the exponential in its softmax.
//!
//! A position among the scores is a flat index of that exponential, whose last axis is the keys. Every
//! node of the region holds one element for each position, in an order of its own.

use rustc_hash::FxHashMap;

use super::{Readers, Refusal};
use crate::ir::{Binary, DType, Id, MatMul, MatrixLayout, Op, Tensor};
use crate::rewrite::axes::{Axes, permutation};

/// A longer chain of elementwise nodes is not followed.
const LONGEST_CHAIN: usize = 24;
const MOST_NODES: usize = 200;

/// For each position, a vector in `source`.
#[derive(Clone)]
pub(super) struct Operand<'g> {
    pub source: Tensor<'g>,
    /// Where the vector starts.
    pub start: Axes,
    pub width: usize,
    /// From one element of the vector to the next.
    pub step: usize,
}

/// A product whose elements are scores.
pub(super) struct Score<'g> {
    pub node: Id,
    pub query: Operand<'g>,
    pub key: Operand<'g>,
}

/// A product of which one operand is in the region.
pub(super) struct Consumer<'g> {
    pub node: Tensor<'g>,
    pub weights: Tensor<'g>,
    pub values: Operand<'g>,
    /// The vector of the result that each position adds to.
    pub result: Operand<'g>,
}

/// A reduction over the keys.
#[derive(Clone, Copy)]
pub(super) struct RowReduction<'g> {
    pub result: Tensor<'g>,
    pub op: Binary,
    pub input: Tensor<'g>,
}

pub(super) struct Region<'g> {
    pub exp: Tensor<'g>,
    pub logits: Tensor<'g>,
    pub peak: Tensor<'g>,
    pub keys: usize,
    /// For each node of the region, where it has each position.
    pub maps: FxHashMap<Id, Axes>,
    pub scores: Vec<Score<'g>>,
    pub consumers: Vec<Consumer<'g>>,
    pub reductions: Vec<RowReduction<'g>>,
}

impl<'g> Region<'g> {
    pub fn contains(&self, value: Tensor) -> bool {
        self.maps.contains_key(&value.id())
    }

    /// The tensor that has a value for each query, if `side`, which `reader` reads, only repeats that.
    pub fn per_query(&self, side: Tensor<'g>, reader: Tensor) -> Option<Tensor<'g>> {
        let (source, axes) = Axes::of(side)?;
        let repeated = Axes::new([(self.peak.size(), 1), (self.keys, 0)], 0);
        let is_whole = source.size() == self.peak.size() && source.dtype().is_float();
        (is_whole && self.maps[&reader.id()].then(&axes)? == repeated).then(|| uncast(source))
    }
}

/// `value` before any reshapes and any casts between floats.
pub(super) fn uncast(mut value: Tensor) -> Tensor {
    loop {
        value = value.unreshaped();
        let is_single = |it: Tensor| it.dtype().computed_as() == DType::F32;
        if value.node().op != Op::Cast || !is_single(value) || !is_single(value.input(0)) {
            return value;
        }
        value = value.input(0);
    }
}

fn product(value: Tensor<'_>) -> Option<&MatMul> {
    value.node().op.matmul().filter(|product| !product.precise)
}

impl<'g> RowReduction<'g> {
    /// The reduction along the last axis that gives `result`, in one stage or in two.
    fn of(result: Tensor<'g>) -> Option<Self> {
        let Op::Reduce(op, domain) = result.node().op else { return None };
        let input = result.input(0);
        let is_split = matches!(input.node().op, Op::Reduce(first, own)
            if first == op && own.splits() > 1 && (own.outer, own.inner) == (domain.outer, 1));
        let input = if is_split { input.input(0) } else { input };
        (domain.inner == 1 && domain.splits() == 1).then_some(Self { result, op, input })
    }
}

/// A region while it grows.
pub(super) struct Search<'g> {
    region: Region<'g>,
    pending: Vec<Tensor<'g>>,
    has_scores: FxHashMap<Id, bool>,
    /// Whether the logits come from a batch of products. Those of a classifier do not.
    pub is_batched: bool,
    /// Whether the scores are only a part of the logits, as beside GPT-OSS's sinks.
    is_joined: bool,
}

impl<'g> Search<'g> {
    /// Starts at `exp`, if that is in the softmax of a product's scores.
    pub fn new(exp: Tensor<'g>) -> Option<Self> {
        let shifted = uncast(exp.input(0));
        (shifted.node().op == Op::Binary(Binary::Sub) && exp.dtype() == DType::F32).then_some(())?;
        let (logits, (peaks, repeated)) = (shifted.input(0), Axes::of(shifted.input(1))?);
        let peak = RowReduction::of(uncast(peaks)).filter(|it| it.op == Binary::Max)?;
        let keys = exp.size() / peaks.size();
        let is_softmax = peak.input.id() == logits.unreshaped().id()
            && repeated == Axes::new([(peaks.size(), 1), (keys, 0)], 0);
        let (maps, scores, consumers, reductions) = Default::default();
        let region =
            Region { exp, logits, peak: peak.result, keys, maps, scores, consumers, reductions };
        let (pending, has_scores, is_batched, is_joined) = Default::default();
        let mut search =
            is_softmax.then_some(Self { region, pending, has_scores, is_batched, is_joined })?;
        if !search.has_scores(logits, LONGEST_CHAIN) {
            search.is_joined = true;
            search.has_scores.clear();
        }
        search.has_scores(logits, LONGEST_CHAIN).then_some(search)
    }

    pub fn region(&self) -> &Region<'g> {
        &self.region
    }

    pub fn run(mut self, readers: &Readers) -> Result<Region<'g>, Refusal> {
        if self.is_joined {
            return Err("the attention's scores are joined with other logits");
        }
        let exp = self.region.exp;
        self.add(exp, Some(Axes::identity(exp.size())))?;
        while let Some(node) = self.pending.pop() {
            self.add_inputs(node)?;
            for reader in readers.of(node.id()) {
                let reader = reader.ok_or("the attention's scores are a result")?;
                self.add_reader(node, node.graph().tensor(reader), readers)?;
            }
        }
        self.region.consumers.sort_unstable_by_key(|it| it.node.id());
        let Region { scores, consumers, .. } = &self.region;
        let operands = scores.iter().flat_map(|it| [&it.query, &it.key]);
        let sums = consumers.iter().flat_map(|it| [&it.values, &it.result]);
        if operands.chain(sums).any(|operand| self.region.contains(operand.source)) {
            return Err("the attention's scores are multiplied by other scores");
        }
        Ok(self.region)
    }

    /// Whether `value` is made from a product of its own size, element by element.
    fn has_scores(&mut self, value: Tensor<'g>, steps: usize) -> bool {
        if let Some(&known) = self.has_scores.get(&value.id()) {
            return known;
        }
        let passes = match &value.node().op {
            Op::View(_) => permutation(value).is_some(),
            Op::Embed { .. } => self.is_joined,
            op => op.is_elementwise(),
        };
        self.is_batched |= product(value).is_some_and(|it| !it.batch.is_empty());
        let found = product(value).is_some()
            || passes
                && steps > 0
                && value.inputs_from(0).into_iter().any(|input| self.has_scores(input, steps - 1));
        self.has_scores.insert(value.id(), found);
        found
    }

    fn add(&mut self, node: Tensor<'g>, map: Option<Axes>) -> Result<(), Refusal> {
        const SHUFFLED: Refusal = "the attention's scores are rearranged";
        let (map, maps) = (map.ok_or(SHUFFLED)?, &mut self.region.maps);
        if let Some(known) = maps.get(&node.id()) {
            return if *known == map { Ok(()) } else { Err(SHUFFLED) };
        }
        let is_usual = [DType::F32, DType::Bool].contains(&node.dtype().computed_as());
        if maps.len() >= MOST_NODES || !is_usual || node.node().op == Op::Bitcast {
            return Err("the attention's scores take part in unusual arithmetic");
        }
        maps.insert(node.id(), map);
        self.has_scores.insert(node.id(), true);
        self.pending.push(node);
        Ok(())
    }

    fn add_inputs(&mut self, node: Tensor<'g>) -> Result<(), Refusal> {
        let map = self.region.maps[&node.id()].clone();
        if let Some(product) = product(node) {
            let score = self.score(node, product, &map);
            self.region
                .scores
                .push(score.ok_or("the attention's keys are not an axis of a product")?);
        } else if let Op::View(_) = node.node().op {
            self.add(node.input(0), permutation(node).and_then(|(_, axes)| map.then(&axes)))?;
        } else {
            for input in node.inputs_from(0) {
                if self.has_scores(input, LONGEST_CHAIN) {
                    self.add(input, Some(map.clone()))?;
                }
            }
        }
        Ok(())
    }

    fn add_reader(
        &mut self,
        node: Tensor<'g>,
        reader: Tensor<'g>,
        readers: &Readers,
    ) -> Result<(), Refusal> {
        const OTHER_READER: Refusal = "the attention's scores have another reader";
        let map = self.region.maps[&node.id()].clone();
        match reader.node().op {
            ref op if op.is_elementwise() => self.add(reader, Some(map))?,
            Op::View(_) => {
                let (_, axes) = permutation(reader).ok_or(OTHER_READER)?;
                self.add(reader, axes.inverse(node.size()).and_then(|back| map.then(&back)))?;
            }
            Op::Reduce(_, domain) => {
                let mut seconds = readers.of(reader.id()).flatten();
                let last = if domain.splits() > 1 { seconds.next() } else { Some(reader.id()) };
                let reduction = last.and_then(|id| RowReduction::of(node.graph().tensor(id)));
                let is_along_keys = map == Axes::identity(node.size())
                    && (domain.length, domain.inner) == (self.region.keys, 1);
                self.region
                    .reductions
                    .push(reduction.filter(|_| is_along_keys).ok_or(OTHER_READER)?);
            }
            _ => {
                let consumer = product(reader).and_then(|it| consumer(reader, it, node, &map));
                self.region.consumers.push(consumer.ok_or(OTHER_READER)?);
            }
        }
        Ok(())
    }

    fn score(&self, node: Tensor<'g>, product: &MatMul, map: &Axes) -> Option<Score<'g>> {
        let MatMul { batch, m, n, k, a, b, .. } = product;
        let operand = |input: usize, own: &MatrixLayout, sides: [usize; 2], step| {
            let batch = batch.iter().copied().zip(own.batch.iter().copied());
            let start = Axes::new(batch.chain([(*m, sides[0]), (*n, sides[1])]), own.offset);
            Some(Operand { source: node.input(input), start: map.then(&start)?, width: *k, step })
        };
        let (a, b) = (operand(0, a, [a.row, 0], a.column)?, operand(1, b, [0, b.column], b.row)?);
        let along_keys = |it: &Operand| Some(it.start.without_last(self.region.keys)?.1 != 0);
        match (along_keys(&a)?, along_keys(&b)?) {
            (false, true) => Some(Score { node: node.id(), query: a, key: b }),
            (true, false) => Some(Score { node: node.id(), query: b, key: a }),
            _ => None,
        }
    }
}

/// Describes the product `node`, which reads each element of `weights` once.
fn consumer<'g>(
    node: Tensor<'g>,
    product: &MatMul,
    weights: Tensor<'g>,
    map: &Axes,
) -> Option<Consumer<'g>> {
    let MatMul { batch, m, n, k, a, b, .. } = product;
    // Each axis of the weights: its size, and its stride in them, in the values and in the result.
    let (own, other, sides, width, steps) = match node.input(0).id() == weights.id() {
        true => (a, (1, b), [[*m, a.row, 0, *n], [*k, a.column, b.row, 0]], *n, [b.column, 1]),
        false => (b, (0, a), [[*n, b.column, 0, 1], [*k, b.row, a.column, 0]], *m, [a.row, *n]),
    };
    let batch = (0..batch.len()).map(|axis| {
        let in_result = batch[axis + 1..].iter().product::<usize>() * m * n;
        [batch[axis], own.batch[axis], other.1.batch[axis], in_result]
    });
    let axes: Vec<[usize; 4]> = batch.chain(sides).collect();
    let operand = |number: usize, source, offset| {
        let axes: Vec<_> = axes.iter().map(|axis| [axis[0], axis[1], axis[2 + number]]).collect();
        let start = map.then(&Axes::over_buffer(&axes, weights.size(), offset)?)?;
        Some(Operand { source, start, width, step: steps[number] })
    };
    let (values, result) = (operand(0, node.input(other.0), other.1.offset)?, operand(1, node, 0)?);
    Some(Consumer { node, weights, values, result })
}
