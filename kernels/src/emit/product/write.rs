//! The statements of a generated product.

use num_integer::gcd;

use super::layout::Layout;
use super::matmul;
use crate::emit::code::Value;
use crate::emit::element::{Elements, component};
use crate::emit::index::{Index, Writer};
use crate::emit::{Fusion, expression, team};
use crate::ir::{Binary, DType, Id, MatMul};

/// The elements of the right operand for one step: each term's, by column.
type Weights = Vec<Vec<Value>>;

pub(super) struct ProductWriter<'a> {
    fusion: Fusion<'a>,
    id: Id,
    product: &'a MatMul,
    layout: &'a Layout,
    /// The cell's position in the batch, and its first row and column.
    position: Vec<Index>,
    row: Index,
    column: Index,
    /// Its band, and its place across that.
    band: Index,
    across: Index,
}

impl<'a> ProductWriter<'a> {
    pub fn new(
        writer: &mut Writer,
        fusion: Fusion<'a>,
        id: Id,
        layout: &'a Layout,
        cell: &Index,
    ) -> Self {
        let (product, &Layout { rows, columns, cells, .. }) = (matmul(fusion.graph, id), layout);
        writer.reach((fusion.graph.node(id).size() + 8) * layout.team.unwrap_or(1));
        let mut position = writer.coordinates(cell, &[&product.batch[..], &cells].concat());
        let [slab, band, row, across] =
            position.split_off(product.batch.len()).try_into().unwrap_or_default();
        let row = (slab * cells[2] as i64 + row) * rows as i64;
        let column = (band.clone() * cells[3] as i64 + across.clone()) * columns as i64;
        Self { fusion, id, product, layout, position, row, column, band, across }
    }

    pub fn write(&self, elements: &mut Elements) -> String {
        let (&Layout { rows, columns, team, .. }, k) = (self.layout, self.product.k);
        let dtype = self.fusion.graph.node(self.id).dtype;
        let (c_type, zeros) = (dtype.c_type(), vec!["0"; columns].join(", "));
        for row in 0..rows {
            let totals = format_args!("{c_type} total{row}[{columns}] = {{{zeros}}};");
            elements.writer.code.line(false, totals);
        }
        let mut condition = "active";
        if self.layout.kept_bands > 0 {
            self.each_step(elements, "active && KEEPING == FILLS", 4, |elements, step| {
                let weights = self.load_weights(elements, step);
                self.keep(&mut elements.writer, step, weights);
            });
            elements.writer.code.line(false, "if (KEEPING == FILLS) return;");
            let unroll = self.layout.unroll(k, rows);
            self.each_step(elements, "active && KEEPING == READS", unroll, |elements, step| {
                let weights = self.kept_weights(&mut elements.writer, step);
                self.multiply(elements, step, &weights);
            });
            condition = "active && KEEPING == KEEPS_NOTHING";
        }
        let unroll = self.layout.unroll(k, rows + columns);
        self.each_step(elements, condition, unroll, |elements, step| {
            let weights = self.load_weights(elements, step);
            self.multiply(elements, step, &weights);
        });
        for row in (0..rows).filter(|_| team.is_some()) {
            let combine = team::combine(Binary::Add, dtype);
            let share = format_args!("SHARE({c_type}, total{row}, {columns}, {combine})");
            elements.writer.code.line(false, share);
        }
        self.store(elements);
        elements.next_function()
    }

    /// Writes a loop over a work-item's steps.
    fn each_step(
        &self,
        elements: &mut Elements,
        condition: &str,
        unroll: usize,
        body: impl FnOnce(&mut Elements, &Index),
    ) {
        let count = self.product.k / self.layout.run;
        let step = elements.writer.atom(Value { text: "step".into(), in_loop: true }, count);
        body(elements, &step);
        let count = elements.writer.size(count);
        let header =
            format!("if ({condition}) _Pragma(\"unroll {unroll}\") EACH_STEP(rank, {count}) {{");
        elements.writer.code.close_loop(&header, "}");
    }

    fn operand_type(&self, operand: usize) -> DType {
        let graph = self.fusion.graph;
        graph.node(graph.node(self.id).inputs[operand]).dtype
    }

    fn element(&self, elements: &mut Elements, operand: usize, row: Index, column: Index) -> Value {
        let matrix = [&self.product.a, &self.product.b][operand];
        let first = row * matrix.row as i64 + column * matrix.column as i64 + matrix.offset as i64;
        let steps = self.position.iter().zip(&matrix.batch);
        let index = steps.fold(first, |sum, (at, &step)| sum + at.clone() * step as i64);
        elements.value(self.fusion.graph.node(self.id).inputs[operand], &index)
    }

    fn term(&self, step: &Index, term: usize) -> Index {
        step.clone() * self.layout.run as i64 + term as i64
    }

    fn load_weights(&self, elements: &mut Elements, step: &Index) -> Weights {
        let of_term = |term| {
            let columns = (0..self.layout.columns as i64).map(|it| self.column.clone() + it);
            columns.map(|it| self.element(elements, 1, self.term(step, term), it)).collect()
        };
        (0..self.layout.run).map(of_term).collect()
    }

    /// The place in local memory of each term's weights. Neighbouring work-items have neighbouring
    /// places, which are in different banks.
    fn places(&self, writer: &mut Writer, step: &Index) -> Vec<String> {
        let &Layout { columns, run, cells, tile, kept_bands, .. } = self.layout;
        let (steps, tile) = (self.product.k / run, gcd(tile, cells[3]));
        let (_, band) = writer.divide(&self.band, kept_bands);
        let (tiles, within) = writer.divide(&self.across, tile);
        let block = (band * (cells[3] / tile) as i64 + tiles) * run as i64;
        let vector = self.operand_type(1).c_vector(columns);
        let place = |term| {
            let line = (block.clone() + term) * steps as i64 + step.clone();
            let index = writer.write(&(line * tile as i64 + within.clone()));
            format!("((local {vector} *)KEPT)[{index}]")
        };
        (0..run as i64).map(place).collect()
    }

    fn keep(&self, writer: &mut Writer, step: &Index, weights: Weights) {
        let vector = self.operand_type(1).c_vector(self.layout.columns);
        for (place, values) in self.places(writer, step).into_iter().zip(weights) {
            let values: Vec<_> = values.into_iter().map(|value| value.text).collect();
            writer.code.line(true, format_args!("{place} = ({vector})({});", values.join(", ")));
        }
    }

    fn kept_weights(&self, writer: &mut Writer, step: &Index) -> Weights {
        let (columns, places) = (self.layout.columns, self.places(writer, step));
        let of_term = |place| {
            let vector = writer.code.define(&self.operand_type(1).c_vector(columns), true, place);
            match columns {
                1 => vec![vector],
                _ => (0..columns).map(|lane| component(&vector, lane)).collect(),
            }
        };
        places.into_iter().map(of_term).collect()
    }

    /// Adds one step's products to the totals.
    fn multiply(&self, elements: &mut Elements, step: &Index, weights: &Weights) {
        let dtype = self.fusion.graph.node(self.id).dtype;
        let widened = |operand, value: &Value| match self.operand_type(operand) {
            half if half.is_half() => expression::cast(half, dtype, &value.text),
            _ => value.to_string(),
        };
        let mut updates = Vec::new();
        for (term, weights) in weights.iter().enumerate() {
            for row in 0..self.layout.rows {
                let own = self.row.clone() + row as i64;
                let left = widened(0, &self.element(elements, 0, own, self.term(step, term)));
                for (column, weight) in weights.iter().enumerate() {
                    let (right, total) = (widened(1, weight), format!("total{row}[{column}]"));
                    updates.push(match dtype.is_float() {
                        true => format!("{total} = fma({left}, {right}, {total});"),
                        false => format!("{total} = (uint){left} * (uint){right} + (uint){total};"),
                    });
                }
            }
        }
        updates.into_iter().for_each(|update| elements.writer.code.line(true, update));
    }

    /// Writes the epilogue. A team's members take a row each: the loads for a second row would have to
    /// wait for the stores of the first.
    fn store(&self, elements: &mut Elements) {
        let (&Layout { rows, columns, team, .. }, product) = (self.layout, self.product);
        let sharers = gcd(rows, team.unwrap_or(1));
        let own = match sharers {
            1 => Index::default(),
            _ => elements.writer.atom(Value::fixed(format!("(rank % {sharers})")), sharers),
        };
        let sizes = product.batch.iter().zip(&self.position);
        let matrix =
            sizes.fold(Index::default(), |sum, (&size, at)| sum * size as i64 + at.clone());
        let row = matrix * product.m as i64 + self.row.clone() + own;
        let c_type = self.fusion.graph.node(self.id).dtype.c_type();
        elements.lanes = if columns.is_multiple_of(4) { columns } else { 1 };
        for first in (0..rows).step_by(sharers) {
            let enter = |elements: &mut Elements, lane| {
                let others =
                    (1..sharers).map(|it| format!("rank == {it} ? total{}[{lane}] : ", first + it));
                let total = format!("{}total{first}[{lane}]", others.collect::<String>());
                let total = elements.writer.code.define(c_type, false, total);
                elements.given.insert(self.id, total);
            };
            let corner = (row.clone() + first as i64) * product.n as i64 + self.column.clone();
            let guard = format!("if (active && rank < {sharers}) ");
            elements.store(self.fusion.members, &corner, columns, enter, &guard);
        }
    }
}
