// Large tiles on matrix units. K-tiles are copied to local memory well ahead of their
// multiplication. The accumulators pass through local memory too, so that the epilogue gets whole
// rows.
//
// Matrix units round their sums toward zero, a bias that grows with each term. So with SPLIT they
// only make short, fresh sums, from the smallest terms up, and ordinary additions collect these.
//
// Needs sums.cl, and by_warps.cl or by_warpgroups.cl. Defines the kernel contract_matrix.

#define AHEAD (STAGES - 1 - LAG)
#define RESULT_PITCH (TILE_N + 8)

INLINE uint next_stage(uint start) {
    return start == (STAGES - 1) * STAGE_BYTES ? 0 : start + STAGE_BYTES;
}

INLINE void multiply_tile(Accumulators acc, const Loader loader, local char *stages) {
    Accumulators fresh;
    EACH_ACCUMULATOR(i, e) acc[i][e] = fresh[i][e] = 0;
    index_t first = loader.tile.first_term;
    if (first >= loader.tile.end_term) return;

    ROLLED for (int k_tile = 0; k_tile < AHEAD; k_tile++)
        prefetch_k_tile(loader, stages + k_tile * STAGE_BYTES, first + k_tile * TILE_K);
    uint reading = 0, writing = AHEAD * STAGE_BYTES;
    ROLLED do {
        await_copies(AHEAD - 1);
        publish_copies();
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_k_tile(acc, fresh, stages + reading, loader, stages + writing,
                        first + AHEAD * TILE_K);
        reading = next_stage(reading);
        writing = next_stage(writing);
        first += TILE_K;
    } while (first < loader.tile.end_term);
    settle(acc);
}

// An infinite operand makes a split sum NaN. This sums it again as float32 would.
INLINE float plain_sum(const Loader loader, int row, int column) {
    const Tile tile = loader.tile;
    const Problem p = tile.problem;
    if (tile.row + row >= p.m || tile.column + column >= p.n) return 0;
    const Coord outer = a_outer(p, tile.row + row);
    float sum = 0;
    ROLLED for (index_t term = tile.first_term; term < tile.end_term && !isnan(sum); term++) {
        const Coord inner = a_inner(p, term);
        sum += LOAD_IF(is_stored(p, outer, inner), 1, loader.a + (outer.offset + inner.offset)) *
               loader.b[b_outer(p, tile.column + column) + b_inner(p, term)];
    }
    return sum;
}

INLINE void stage_result(Accumulators acc, const Loader loader, local real_t *result) {
    float total = 0;
    EACH_ACCUMULATOR(i, e) {
        total += acc[i][e];
        local real_t *pair = &result[acc_row(i, e) * RESULT_PITCH + acc_column(e)];
        if (e % 2 == 0) *(local real2 *)pair = (real2)(acc[i][e], acc[i][e + 1]);
    }
    if (!SPLIT || !isnan(total)) return;
    ROLLED for (int number = 0; number < BLOCKS_M * ACCUMULATORS; number++) {
        const int row = acc_row(number / ACCUMULATORS, number % ACCUMULATORS);
        const int column = acc_column(number % ACCUMULATORS);
        local real_t *sum = &result[row * RESULT_PITCH + column];
        if (isnan(*sum)) *sum = plain_sum(loader, row, column);
    }
}

#if SUMS
INLINE void store_tile(EPILOGUE_PARAMS, const Tile tile, local real_t *result) {
    ROLLED for (int first = 0; first < TILE_M; first += SUMMED_ROWS)
        store_block(EPILOGUE_ARGS, tile, first, (local real4 *)(result + first * RESULT_PITCH), RESULT_PITCH / 4);
}
#else
#define ROW_ITEMS (TILE_N / RESULT_WIDTH)  // at most ITEMS
#define ROW_STEP (ITEMS / ROW_ITEMS)
#define ROWS_AT_ONCE LESSER(8, TILE_M / ROW_STEP)

INLINE void store_tile(EPILOGUE_PARAMS, const Tile tile, local const real_t *result) {
    const Problem p = tile.problem;
    const int column = (uint)get_local_id(0) % ROW_ITEMS * RESULT_WIDTH;
    int row = (uint)get_local_id(0) / ROW_ITEMS;
    if (tile.column + column >= p.n) return;
#define STORE_ROW(start, row)                          \
    JOIN(epilogue, RESULT_WIDTH)(                      \
        EPILOGUE_ARGS, (start) + tile.column + column, \
        *(local const REALS(RESULT_WIDTH) *)&result[(row) * RESULT_PITCH + column])

    // With no branch between rows, the loads of an epilogue can be in flight together.
    if (EVEN_ROWS && tile.row + TILE_M <= p.m) {
        const index_t first = result_row(p, tile.row), pitch = result_pitch(p);
        ROLLED for (; row < TILE_M; row += ROWS_AT_ONCE * ROW_STEP)
            UNROLLED for (int i = 0; i < ROWS_AT_ONCE * ROW_STEP; i += ROW_STEP)
                STORE_ROW(first + (row + i) * pitch, row + i);
    }
    _Pragma("unroll 2") for (; row < TILE_M; row += ROW_STEP) {
        const index_t start = result_row(p, tile.row + row);
        if (start >= 0) STORE_ROW(start, row);
    }
}
#endif

KERNEL contract_matrix(const Problem problem, const Grid grid, BUFFER(a), BUFFER(b), BUFFER(packed),
                       EPILOGUE_PARAMS) {
    local uint4 memory[GREATER(STAGES * STAGE_BYTES, TILE_M * RESULT_PITCH * sizeof(real_t)) / 16]
        __attribute__((aligned(1024)));
    Loader loader;
    loader.tile = find_tile(problem, grid, get_group_id(0));
    if (loader.tile.column >= problem.n) return;
    loader.share = find_share(loader.tile);
    loader.a = POINTER(element_t, a);
    loader.b = POINTER(element_t, b);
    loader.packed_plane = (problem.n + TILE_N - 1) / TILE_N * TILE_N * 8;
    loader.packed = POINTER(uint4, packed) + get_local_id(0) + loader.tile.column * 8 +
                    loader.tile.product * ((problem.k + 31) >> 5) * B_PLANES * loader.packed_plane;

    Accumulators acc;
    multiply_tile(acc, loader, (local char *)memory);
    barrier(CLK_LOCAL_MEM_FENCE);
    stage_result(acc, loader, (local real_t *)memory);
    barrier(CLK_LOCAL_MEM_FENCE);
    store_tile(EPILOGUE_ARGS, loader.tile, (local real_t *)memory);
}
