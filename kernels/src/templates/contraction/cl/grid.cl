// How a problem is cut into tiles, and how a tile's results reach the epilogue.
//
// A_ALONG_K, B_ALONG_K   1 if neighbours in memory are terms of one sum, 0 if they are not
// A_WIDTH, B_WIDTH       how many such neighbours are read at once
// RESULT_WIDTH           4 if rows of the result can be written as vectors, or else 1
// TILE_M, TILE_N         the rows and columns of a tile
// TILE_K                 the terms that it takes at a time
// SUMS                   the epilogue's sums down the columns, over blocks of SUMMED_ROWS rows
//
// Needs matmul.cl or conv.cl, and an epilogue. Defines Grid, Tile, find_tile, tile_row,
// tile_column, OUTER_STEP, TERM_STEP and SPREAD; and store_columns, unless there are SUMS.

// Tiles that run at the same time should share their operands in the cache. So they are numbered
// along a band of columns, then through the products that read one image, then down the band.
// Each split sums its own run of terms into a result of its own.
typedef struct {
    Divisor band_columns, siblings, rows, bands, splits;
    index_t split_terms, result_size, tiles;
} Grid;

typedef struct {
    Problem problem;
    index_t product, row, column;
    index_t first_term, end_term;
} Tile;

// The last band may have tiles whose `column` is beyond the result.
INLINE Tile find_tile(const Problem p, const Grid grid, index_t number) {
    Tile tile;
    const index_t column = take(&number, grid.band_columns), sibling = take(&number, grid.siblings);
    tile.row = take(&number, grid.rows) * TILE_M;
    tile.column = (take(&number, grid.bands) * grid.band_columns.value + column) * TILE_N;
    const index_t split = take(&number, grid.splits);
    tile.product = number * grid.siblings.value + sibling;
    tile.problem = select_product(p, tile.product);
    tile.problem.result += split * grid.result_size;
    tile.first_term = split * grid.split_terms;
    tile.end_term = min(tile.first_term + grid.split_terms, tile.problem.k);
    return tile;
}

// The steps from one vector of operand X to the next: in rows or columns, and in terms.
#define OUTER_STEP(X) (X##_ALONG_K ? 1 : X##_WIDTH)
#define TERM_STEP(X) (X##_ALONG_K ? X##_WIDTH : 1)

// A row or column beyond the result is read as the last one. Its sums are never handed over.
INLINE Coord tile_row(const Tile tile, int row) {
    return a_outer(tile.problem, min(tile.row + row, (tile.problem.m - 1) & -OUTER_STEP(A)));
}

INLINE index_t tile_column(const Tile tile, int column) {
    return b_outer(tile.problem, min(tile.column + column, (tile.problem.n - 1) & -OUTER_STEP(B)));
}

// Spreads a vector of operand X over `block[term][row or column]`.
#define SPREAD(X, block, term, outer, elements)                                                   \
    do {                                                                                          \
        const real4 values = (real4)WIDENED(X##_WIDTH, elements);                                 \
        UNROLLED for (int e = 0; e < X##_WIDTH; e++)                                              \
            block[(term) + e * X##_ALONG_K][(outer) + e * !X##_ALONG_K] = component(values, e);   \
    } while (0)

#if !SUMS
// Hands over those of four neighbours that are in the result.
INLINE void store_columns(EPILOGUE_PARAMS, const Tile tile, int row, int column, real4 sums) {
    const index_t start = result_row(tile.problem, tile.row + row);
    index_t at = tile.column + column;
    if (start < 0 || at >= tile.problem.n) return;
#if TILE_N == 1
    epilogue1(EPILOGUE_ARGS, start + at, sums.x);
#elif RESULT_WIDTH == 4
    epilogue4(EPILOGUE_ARGS, start + at, sums);
#else
    ROLLED for (const index_t end = min(at + 4, tile.problem.n); at < end; at++) {
        epilogue1(EPILOGUE_ARGS, start + at, sums.x);
        sums = sums.yzwx;
    }
#endif
}
#endif
