// Running results along the middle axis of [outer, length, inner].
//
// A line is one position of the other two axes. `lanes` work-items share a line and move along it
// together: each scans RUN neighbours by itself, and then they scan their totals in local memory.
// A long line is cut into `splits` chunks, which start from the scanned totals of the earlier ones.
//
// ELEMENT        The type of the elements.
// COMBINE(a, b)  An associative function.
// IDENTITY       The element that changes nothing.
// GROUP          The work-items in a group, a power of two.
// RUN            The neighbours that a work-item takes at a time.
// STAGED         Whether `inner` is 1 and elements pass through local memory, so that neighbouring
//                lanes load and store neighbouring elements.
// LOOKS_BACK     Whether a work-group has a chunk of one line to itself, and gets the total of the earlier
//                ones from their groups. Then `marks` and `carries` are the buffers of look_back.cl.
//
// Needs prelude.cl and functions.cl, and for LOOKS_BACK look_back.cl. Defines the kernel scan.

// In a work-group, `columns` lines vary fastest, then the lanes, then further lines. `lanes` and
// `columns` are powers of two.
typedef struct {
    ulong lines, length, inner, chunk, splits, lanes, columns;
} Sizes;

// Writes the running results, or with `only_totals` the total of each chunk as [outer, splits,
// inner]. `carries` has the scan of those totals, and is read only if a line is split.
kernel void scan(BUFFER(input), BUFFER(marks), BUFFER(carries), BUFFER(result), Sizes sizes,
                 uint only_totals) {
    local ELEMENT totals[GROUP];
#if LOOKS_BACK
    local LookBack others;
    const ulong group = take_tile(POINTER(uint, marks), &others);
#else
    const ulong group = get_group_id(0);
#endif
    const uint item = get_local_id(0), lanes = sizes.lanes, columns = sizes.columns;
    const uint lane = item / columns % lanes;
    const ulong split = group % sizes.splits;
    const ulong line = group / sizes.splits * (GROUP / lanes) +
                       item / (columns * lanes) * columns + item % columns;
#if STAGED
    // A gap after each run spreads the runs over the banks.
    local ELEMENT stage[GROUP * (RUN + 1)];
#define OWN(k) stage[item * (RUN + 1) + (k)]
#define MOVED(at) stage[(item - lane) * (RUN + 1) + (at) + (at) / RUN]
#endif
    const bool active = line < sizes.lines;
    const ulong outer = line / sizes.inner, column = line % sizes.inner;
    const ulong origin = outer * sizes.length * sizes.inner + column;
    const ulong slot = (outer * sizes.splits + split) * sizes.inner + column;
    const ulong begin = split * sizes.chunk, end = min(begin + sizes.chunk, sizes.length);

    ELEMENT carry = IDENTITY;
#if LOOKS_BACK
    const global ELEMENT *chunk = POINTER(ELEMENT, input) + origin + begin;
    for (uint tile = 0, count = end - begin; tile < count; tile += GROUP * RUN) {
        ELEMENT values[RUN];
#pragma unroll
        for (uint k = 0; k < RUN; k++) {
            const uint at = tile + k * GROUP + item;
            values[k] = at < count ? chunk[at] : IDENTITY;
        }
#pragma unroll
        for (uint k = 0; k < RUN; k++) carry = COMBINE(carry, values[k]);
    }
    carry = over_group(carry, &others);
    carry = before_tile(POINTER(uint, marks), POINTER(ELEMENT, carries), group, sizes.splits, carry, &others);
#else
    if (active && !only_totals && split > 0) carry = POINTER(ELEMENT, carries)[slot - sizes.inner];
#endif
    for (ulong tile = begin; tile < end; tile += lanes * RUN) {
#if STAGED
        const uint count = active ? min((ulong)(lanes * RUN), end - tile) : 0;
#else
        const ulong first = tile + lane * RUN;
        const uint count = active && first < end ? min((ulong)RUN, end - first) : 0;
#endif
        const global ELEMENT *input = POINTER(ELEMENT, input) + origin;
        ELEMENT values[RUN], total = IDENTITY;
#if STAGED
#pragma unroll
        for (uint k = 0; k < RUN; k++) {
            values[k] = k * lanes + lane < count ? input[tile + k * lanes + lane] : IDENTITY;
        }
#pragma unroll
        for (uint k = 0; k < RUN; k++) MOVED(k * lanes + lane) = values[k];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (uint k = 0; k < RUN; k++) values[k] = OWN(k);
#else
#pragma unroll
        for (uint k = 0; k < RUN; k++) {
            values[k] = k < count ? input[(first + k) * sizes.inner] : IDENTITY;
        }
#endif
#pragma unroll
        for (uint k = 0; k < RUN; k++) values[k] = total = COMBINE(total, values[k]);

        totals[item] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint step = 1; step < lanes; step *= 2) {
            const ELEMENT earlier = lane >= step ? totals[item - step * columns] : IDENTITY;
            barrier(CLK_LOCAL_MEM_FENCE);
            totals[item] = total = COMBINE(earlier, total);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        const ELEMENT earlier = lane > 0 ? totals[item - columns] : IDENTITY;
        const ELEMENT whole = totals[item + (lanes - 1 - lane) * columns];
        const ELEMENT start = COMBINE(carry, earlier);
        carry = COMBINE(carry, whole);

        global ELEMENT *result = POINTER(ELEMENT, result) + origin;
#if STAGED
#pragma unroll
        for (uint k = 0; k < RUN; k++) OWN(k) = COMBINE(start, values[k]);
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (uint k = 0; k < RUN; k++) {
            const uint at = k * lanes + lane;
            if (at < count && !only_totals) result[tile + at] = MOVED(at);
        }
#else
#pragma unroll
        for (uint k = 0; k < RUN; k++) {
            const ELEMENT value = COMBINE(start, values[k]);
            if (k < count && !only_totals) result[(first + k) * sizes.inner] = value;
        }
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (active && only_totals && lane == 0) POINTER(ELEMENT, result)[slot] = carry;
}
