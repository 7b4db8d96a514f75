// Hands a block of rows from local memory to an epilogue that sums down the columns.
//
// Needs grid.cl, for a result that is one matrix of whole blocks and whole vectors. Defines
// store_block, if there are SUMS.

#if SUMS
#define SUM_COLUMNS (TILE_N / 4)
#define SUM_TEAM (ITEMS / SUM_COLUMNS)  // at most SUMMED_ROWS / SUMS

// All work-items call it for the block that starts `first` rows into the tile. It overwrites the block.
INLINE void store_block(EPILOGUE_PARAMS, const Tile tile, int first, local real4 *block, int pitch) {
    const uint across = (uint)get_local_id(0) % SUM_COLUMNS, rank = (uint)get_local_id(0) / SUM_COLUMNS;
    const index_t number = (tile.row + first) / SUMMED_ROWS, column = tile.column + 4 * across;
    const bool exists = tile.row + first < tile.problem.m && column < tile.problem.n;
    local real4 *const own = block + across;
    real4 totals[SUMS];
    EACH(sum, SUMS) totals[sum] = 0;
    const real4 leader = own[0];
    if (exists) {
        _Pragma("unroll 4") for (int step = 0; step < SUMMED_ROWS; step += SUM_TEAM)
            epilogue_sums(EPILOGUE_ARGS, number, step + rank, column, own[(step + rank) * pitch], leader, totals);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(sum, SUMS) own[(sum * SUM_TEAM + rank) * pitch] = totals[sum];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (exists && rank == 0) {
        _Pragma("unroll 4") for (int other = 1; other < SUM_TEAM; other++)
            EACH(sum, SUMS) totals[sum] += own[(sum * SUM_TEAM + other) * pitch];
        store_sums(EPILOGUE_ARGS, number, column, totals);
    }
}
#endif
