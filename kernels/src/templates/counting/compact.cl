// Lists the positions of the true flags of a vector. A work-group takes a chunk of it, tile by tile.
//
// Needs group.cl, in which SUM is the unsigned type of a position, and:
// ALIGNED     Whether the flags start at a multiple of 16 bytes.
// LOOKS_BACK  Whether list_trues counts too, with look_back.cl. Then `marks` and `counts` are its buffers.
//
// Defines count_trues, and list_trues, which takes its counts.

#define RUN 16
#define TILE (GROUP * RUN)

// `chunk` is a multiple of TILE. The list has room for `wanted` positions.
typedef struct {
    ulong length, chunk, wanted;
} Sizes;

// A bit for each byte of `word` that is not zero.
static inline uint true_bytes(uint word) {
    const uint high = (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) & 0x80808080;
    return high * 0x00204081 >> 28;
}

// A bit for each of the RUN flags from `first` on.
static inline uint load_flags(const global uchar *flags, ulong first, ulong length) {
    if (ALIGNED && first + RUN <= length) {
        const uint4 words = *(const global uint4 *)(flags + first);
        return true_bytes(words.x) | true_bytes(words.y) << 4 | true_bytes(words.z) << 8 |
               true_bytes(words.w) << 12;
    }
    uint bits = 0;
    for (uint k = 0; k < RUN; k++) bits |= (uint)(first + k < length && flags[first + k]) << k;
    return bits;
}

// The trues from `begin` up to `end`. All work-items call it.
INLINE SUM trues_in(const global uchar *flags, ulong begin, ulong end, local ScanScratch *sums) {
    SUM count = 0, total;
    for (ulong first = begin + get_local_id(0) * RUN; first < end; first += TILE) {
        count += popcount(load_flags(flags, first, end));
    }
    sum_before(count, sums, &total);
    return total;
}

kernel void count_trues(BUFFER(flags), BUFFER(counts), Sizes sizes) {
    local ScanScratch sums;
    const ulong begin = get_group_id(0) * sizes.chunk, end = min(begin + sizes.chunk, sizes.length);
    const SUM total = trues_in(POINTER(uchar, flags), begin, end, &sums);
    if (get_local_id(0) == 0) POINTER(SUM, counts)[get_group_id(0)] = total;
}

kernel void list_trues(BUFFER(flags), BUFFER(counts), BUFFER(positions), BUFFER(marks), Sizes sizes) {
    local ScanScratch sums;
    local ushort found[TILE];
#if LOOKS_BACK
    local LookBack others;
    const uint group = take_tile(POINTER(uint, marks), &others);
#else
    const uint group = get_group_id(0);
#endif
    const uint item = get_local_id(0);
    const ulong begin = group * sizes.chunk, end = min(begin + sizes.chunk, sizes.length);
    global SUM *positions = POINTER(SUM, positions);
    SUM listed, count;
#if LOOKS_BACK
    count = trues_in(POINTER(uchar, flags), begin, end, &sums);
    listed = before_tile(POINTER(uint, marks), POINTER(SUM, counts), group, get_num_groups(0), count, &others);
#else
    SUM earlier = 0;
    for (uint other = item; other < group; other += GROUP) earlier += POINTER(SUM, counts)[other];
    sum_before(earlier, &sums, &listed);
#endif

    ulong tile = begin;
    do {
        const uint bits = load_flags(POINTER(uchar, flags), tile + item * RUN, end);
        uint place = sum_before(popcount(bits), &sums, &count);
#pragma unroll
        for (uint k = 0; k < RUN; k++) {
            if (bits >> k & 1) found[place++] = item * RUN + k;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint at = item; at < count && listed + at < sizes.wanted; at += GROUP) {
            positions[listed + at] = tile + found[at];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        listed += count;
        tile += TILE;
    } while (tile < end);

    const ulong unused = end == sizes.length ? listed : sizes.wanted;
    for (ulong at = unused + item; at < sizes.wanted; at += GROUP) positions[at] = sizes.length;
}
