// How a warpgroup gives the epilogue 64 rows of a tile, which another has left in local memory.
//
// ROUNDS   1 if the epilogue starts by rounding to the operands' 16-bit type. Otherwise the
//          accumulators are handed over in two halves
//
// Needs boxes.cl. Defines HANDOVER_COLUMNS, HANDOVER_PITCH, SUM_BYTES and store_handover.

// A handover has 64 lines, whose padding keeps a warp's stores in different banks.
#define HANDOVER_COLUMNS (ROUNDS ? TILE_N : TILE_N / 2)
#define HANDOVER_PITCH (2 * TILE_N + (ROUNDS ? 16 : 32))
#define SUM_BYTES (ROUNDS ? 2 : 4)

INLINE float4 handed_sums(local const char *handover, uint row, uint column) {
    local const char *sums = handover + row * HANDOVER_PITCH + column * SUM_BYTES;
#if ROUNDS
    return widen4(*(local const element4 *)sums);
#else
    return *(local const float4 *)sums;
#endif
}

#if SUMS
// A warp takes all rows of a strip of columns, so that its totals need no barrier.
#define STRIP_COLUMNS (HANDOVER_COLUMNS / 4 & -(HANDOVER_COLUMNS / 4))
#define STRIP_LANES (STRIP_COLUMNS / 4)
#define ROW_STEP (32 / STRIP_LANES)
#define ROWS_AT_ONCE (ROUNDS ? 8 : 4)

INLINE float down_the_strip(float total) {
    UNROLLED for (int apart = STRIP_LANES; apart < 32; apart *= 2) {
        float other;
        PTX("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(total), "r"(apart));
        total += other;
    }
    return total;
}

INLINE void store_handover(EPILOGUE_PARAMS, const Boxes boxes, const Tile tile, local const char *handover) {
    const uint item = get_local_id(0) % 128, rank = item % 32 / STRIP_LANES;
    const index_t block = tile.row / SUMMED_ROWS;
    ROLLED for (uint strip = item / 32 * STRIP_COLUMNS; strip < HANDOVER_COLUMNS; strip += 4 * STRIP_COLUMNS) {
        const uint column = strip + item % STRIP_LANES * 4;
        const bool exists = tile.row < tile.problem.m && tile.column + column < tile.problem.n;
        float4 totals[SUMS];
        EACH(sum, SUMS) totals[sum] = 0;
        const float4 leader = handed_sums(handover, 0, column);
        ROLLED for (uint row = exists ? rank : 64; row < 64; row += ROWS_AT_ONCE * ROW_STEP) {
            EACH(i, ROWS_AT_ONCE)
                epilogue_sums(EPILOGUE_ARGS, block, row + i * ROW_STEP, tile.column + column,
                              handed_sums(handover, row + i * ROW_STEP, column), leader, totals);
        }
        EACH(sum, SUMS) {
            const float4 own = totals[sum];
            totals[sum] = (float4)(down_the_strip(own.x), down_the_strip(own.y), down_the_strip(own.z),
                                   down_the_strip(own.w));
        }
        if (exists && rank == 0) store_sums(EPILOGUE_ARGS, block, tile.column + column, totals);
    }
}
#else
// A warpgroup takes a handover in panels of 128 bytes across.
#define PANEL_COLUMNS (128 / SUM_BYTES)
#define ROW_ITEMS (PANEL_COLUMNS / 4)
#define ROW_STEP (128 / ROW_ITEMS)
#define OWN_ROWS (64 / ROW_STEP)

INLINE void store_handover(EPILOGUE_PARAMS, const Boxes boxes, const Tile tile, local const char *handover) {
    const Problem p = tile.problem;
    const uint item = get_local_id(0) % 128, row = item / ROW_ITEMS;
    index_t starts[OWN_ROWS];
    bool has_all = RESULT_WIDTH == 4;
    UNROLLED for (int i = 0; i < OWN_ROWS; i++) {
        starts[i] = result_row(p, problem_row(boxes, p, tile.row + row + i * ROW_STEP));
        has_all &= starts[i] >= 0;
    }
    const uint end = min((index_t)HANDOVER_COLUMNS, GREATER(p.n - tile.column, 0));
    ROLLED for (uint column = item % ROW_ITEMS * 4; column < end; column += PANEL_COLUMNS) {
        // With no branch between rows, the loads of an epilogue can be in flight together.
        if (has_all) {
            UNROLLED for (int i = 0; i < OWN_ROWS; i++)
                epilogue4(EPILOGUE_ARGS, starts[i] + tile.column + column,
                          handed_sums(handover, row + i * ROW_STEP, column));
        } else {
            ROLLED for (uint own = row; own < 64; own += ROW_STEP)
                store_columns(EPILOGUE_ARGS, tile, problem_row(boxes, p, tile.row + own) - tile.row, column,
                              handed_sums(handover, own, column));
        }
    }
}
#endif
