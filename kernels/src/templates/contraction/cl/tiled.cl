// Large tiles for any GPU. While a work-group multiplies one k-tile of its tile from local memory,
// the next k-tile is on its way into registers, and then into a second local buffer.
//
// ITEM_M, ITEM_N   the rows and columns that one work-item sums, in scattered blocks of 4 x 4
//
// Needs share.cl and sums.cl. Defines the kernel contract_tiled.

#define ITEMS_DOWN (TILE_M / ITEM_M)
#define ITEMS_ACROSS (TILE_N / ITEM_N)

// The padding spreads a transposing store over the banks.
typedef struct {
    real4 a[TILE_K][TILE_M / 4 + A_ALONG_K], b[TILE_K][TILE_N / 4 + B_ALONG_K];
} KTile;

typedef struct {
    ELEMENTS(A_WIDTH) a[TERMS(A)][OUTERS(A)];
    ELEMENTS(B_WIDTH) b[TERMS(B)][OUTERS(B)];
} Fetched;

INLINE Fetched fetch(const Tile tile, const Share share, global const element_t *a,
                     global const element_t *b, index_t first) {
    Fetched fetched;
    UNROLLED for (int t = 0; t < TERMS(A); t++) {
        const index_t term = first + TERM(A, t);
        const Coord inner = a_inner(tile.problem, term);
        UNROLLED for (int i = 0; i < OUTERS(A); i++)
            fetched.a[t][i] =
                LOAD_IF((term < tile.end_term) & is_stored(tile.problem, share.rows[i], inner),
                        A_WIDTH, a + (share.rows[i].offset + inner.offset));
    }
    UNROLLED for (int t = 0; t < TERMS(B); t++) {
        const index_t term = first + TERM(B, t), inner = b_inner(tile.problem, term);
        UNROLLED for (int j = 0; j < OUTERS(B); j++)
            fetched.b[t][j] =
                LOAD_IF(term < tile.end_term, B_WIDTH, b + (share.columns[j] + inner));
    }
    return fetched;
}

#define STORE_OPERAND(X, block, fetched)                                                           \
    UNROLLED for (int t = 0; t < TERMS(X); t++) UNROLLED for (int i = 0; i < OUTERS(X); i++) {     \
        const real4 values = (real4)WIDENED(X##_WIDTH, fetched[t][i]);                             \
        if (OUTER_STEP(X) == 4) block[TERM(X, t)][OUTER(X, i) / 4] = values;                       \
        else UNROLLED for (int e = 0; e < X##_WIDTH; e++)                                          \
            ((local real_t *)block[TERM(X, t) + e])[OUTER(X, i)] = component(values, e);           \
    }

INLINE void store(local KTile *k_tile, const Fetched fetched) {
    STORE_OPERAND(A, k_tile->a, fetched.a)
    STORE_OPERAND(B, k_tile->b, fetched.b)
}

KERNEL contract_tiled(const Problem problem, const Grid grid, BUFFER(a), BUFFER(b),
                      EPILOGUE_PARAMS) {
#if SUMS
    local real4 block[2 * sizeof(KTile) / sizeof(real4)];
    local KTile *const k_tiles = (local KTile *)block;
#else
    local KTile k_tiles[2];
#endif
    const Tile tile = find_tile(problem, grid, get_group_id(0));
    const Share share = find_share(tile);
    global const element_t *a = POINTER(element_t, a), *b = POINTER(element_t, b);

    // Neighbouring work-items form patches 8 wide, so that together they read few different values.
    const uint item = get_local_id(0), patch = LESSER(ITEMS_ACROSS, 8);
    const uint down = item / patch % ITEMS_DOWN;
    const uint across = item / patch / ITEMS_DOWN * patch + item % patch;

    real4 acc[ITEM_M][ITEM_N / 4];
    UNROLLED for (int i = 0; i < ITEM_M; i++)
        UNROLLED for (int j = 0; j < ITEM_N / 4; j++) acc[i][j] = 0;

    Fetched fetched = fetch(tile, share, a, b, tile.first_term);
    uint current = 0;
    ROLLED for (index_t first = tile.first_term; first < tile.end_term; first += TILE_K) {
        local KTile *k_tile = &k_tiles[current];
        current ^= 1;
        store(k_tile, fetched);
        fetched = fetch(tile, share, a, b, first + TILE_K);
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (int t = 0; t < TILE_K; t++) {
            real4 left[ITEM_M / 4], right[ITEM_N / 4];
            UNROLLED for (int i = 0; i < ITEM_M / 4; i++)
                left[i] = k_tile->a[t][down + i * ITEMS_DOWN];
            UNROLLED for (int j = 0; j < ITEM_N / 4; j++)
                right[j] = k_tile->b[t][across + j * ITEMS_ACROSS];
            UNROLLED for (int i = 0; i < ITEM_M; i++)
                UNROLLED for (int j = 0; j < ITEM_N / 4; j++)
                    acc[i][j] += component(left[i / 4], i % 4) * right[j];
        }
    }

#define OWN_ROW(i) ((down + (i) / 4 * ITEMS_DOWN) * 4 + (i) % 4)
#if SUMS
    UNROLLED for (int first = 0; first < TILE_M; first += SUMMED_ROWS) {
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(i, ITEM_M) EACH(j, ITEM_N / 4) {
            if (i / 4 * ITEMS_DOWN * 4 / SUMMED_ROWS == first / SUMMED_ROWS)
                block[(OWN_ROW(i) - first) * (TILE_N / 4) + across + j * ITEMS_ACROSS] = acc[i][j];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        store_block(EPILOGUE_ARGS, tile, first, block, TILE_N / 4);
    }
#else
    EACH(i, ITEM_M) EACH(j, ITEM_N / 4)
        store_columns(EPILOGUE_ARGS, tile, OWN_ROW(i), (across + j * ITEMS_ACROSS) * 4, acc[i][j]);
#endif
}
