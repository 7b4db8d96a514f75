// A persistent, warp-specialised kernel for Hopper. A work-group takes one tile
// after another, and its five warpgroups have three roles:
// - two multiply, each 64 rows;
// - two run the epilogue on the tile before, which they get through local memory;
// - in the last, one work-item for each operand keeps the stages full.
//
// STAGES     k-tiles that local memory holds
// FIRST_REGISTERS   those that a work-item starts with
// MULTIPLIER_REGISTERS, EPILOGUE_REGISTERS, LOADER_REGISTERS   those that it has in each role
// REST_ACCUMULATORS, REST_FROM_MEMORY   as ptx.cl's WGMMA_ macros, for the columns beyond 128
//
// Needs tensor_maps.cl, boxes.cl and handover.cl, for a TILE_M of 128. Defines the kernel
// contract_specialized.

#define A_BYTES (TILE_M * 128)
#define STAGE_BYTES (A_BYTES + TILE_N * 128)
#define ACCUMULATORS (TILE_N / 2)
#define B_STAGED_ALONG_K (B_ALONG_K || PACKED)

// Barriers between a multiplying warpgroup and the one that runs its epilogue.
#define HANDOVER_FREE(pair) (1 + 2 * (pair))
#define HANDOVER_FULL(pair) (2 + 2 * (pair))
#define signal_pair(name) PTX("bar.arrive %0, 256;" ::"r"(name) : "memory")
#define await_pair(name) PTX("bar.sync %0, 256;" ::"r"(name) : "memory")

#define use_registers(count)                                                                 \
    if (count > FIRST_REGISTERS) PTX(LATE "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count)); \
    if (count < FIRST_REGISTERS) PTX(LATE "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))

// The ring of stages: each has a barrier for being full, and one for being free again.
typedef struct {
    local char *stages;
    local Barrier *full, *free;
    uint stage, parity;
} Ring;

INLINE void advance(Ring *ring) {
    if (++ring->stage == STAGES) ring->stage = 0, ring->parity ^= 1;
}

// Every role goes through the same tiles.
#define EACH_TILE \
    ROLLED for (index_t number = get_group_id(0); number < grid.tiles; number += get_num_groups(0))
#define TAKE_TILE                                 \
    Tile tile = find_tile(problem, grid, number); \
    if (tile.column >= problem.n) continue

// An operand that lies across k comes in panels of 64 rows or columns.
INLINE void load_operand(const Problem problem, const Grid grid, const Boxes boxes, Ring ring,
                         const bool is_a, global const char *description, uint box_lines) {
    const int panels = is_a ? (A_ALONG_K ? 1 : TILE_M / 64) : (B_STAGED_ALONG_K ? 1 : TILE_N / 64);
    EACH_TILE {
        TAKE_TILE;
        ROLLED for (index_t term = tile.first_term; term < tile.end_term; term += TILE_K) {
            local char *to = ring.stages + ring.stage * STAGE_BYTES + !is_a * A_BYTES;
            await_phase(ring.free + ring.stage, ring.parity ^ 1);
            expect_bytes(ring.full + ring.stage, panels * box_lines * 128);
            UNROLLED for (int panel = 0; panel < 64 * panels; panel += 64) {
                const int4 corner =
                    is_a ? a_corner(boxes, tile, term, panel) : b_corner(boxes, tile, term, panel);
                start_box_copy(to + panel * 128, description, corner, ring.full + ring.stage);
            }
            advance(&ring);
        }
    }
}

// A phase of a strided input gradient may have no terms.
#if PHASED
#define SUM(e) (has_terms ? acc[e] : 0)
#else
#define SUM(e) acc[e]
#endif

INLINE void hand_over(const float *acc, bool has_terms, local char *handover, uint pair) {
    const uint item = get_local_id(0) % 128;
    local char *own = handover + (item / 32 * 16 + item % 32 / 4) * HANDOVER_PITCH + item % 4 * 2 * SUM_BYTES;
    UNROLLED for (int first = 0; first < ACCUMULATORS; first += HANDOVER_COLUMNS / 2) {
        await_pair(HANDOVER_FREE(pair));
        UNROLLED for (int e = 0; e < HANDOVER_COLUMNS / 2; e += 2) {
            local char *to = own + e / 2 % 2 * 8 * HANDOVER_PITCH + e / 4 * 8 * SUM_BYTES;
#if ROUNDS
            pack_pair(*(local uint *)to, SUM(e), SUM(e + 1));
#else
            *(local float2 *)to = (float2)(SUM(first + e), SUM(first + e + 1));
#endif
        }
        signal_pair(HANDOVER_FULL(pair));
    }
}

#if TILE_K == 64
#define LAYOUTS LAYOUT(A_ALONG_K) LAYOUT(B_ALONG_K)
#else
#define LAYOUTS ""
#endif
// From one instruction's terms to the next, in the units of a description.
#define SLICE_STEP(along_k) (along_k ? 32 / 16 : 16 * 128 / 16)

INLINE void multiply_slice(float *acc, ulong a, ulong b, int keep) {
    multiply_from_memory(acc, a, b, keep, LAYOUTS);
#if TILE_N > 128
    PTX(LATE REST_FROM_MEMORY LAYOUTS "; }" : REST_ACCUMULATORS((acc + 64))
        : "l"(a), "l"(b + 128 * 128 / 16), "r"(keep));
#endif
}

INLINE void multiply_tiles(const Problem problem, const Grid grid, Ring ring, local char *handover,
                           uint pair) {
    const uint item = get_local_id(0) % 128;
    float acc[ACCUMULATORS];
    UNROLLED for (int e = 0; e < ACCUMULATORS; e++) acc[e] = 0;
    EACH_TILE {
        TAKE_TILE;
        uint before = 0;
        ROLLED for (index_t term = tile.first_term; term < tile.end_term; term += TILE_K) {
            const bool goes_on = term > tile.first_term;
            local const char *stage = ring.stages + ring.stage * STAGE_BYTES;
            const ulong a = describe(stage + pair * 64 * 128), b = describe(stage + A_BYTES);
            await_phase(ring.full + ring.stage, ring.parity);
            begin_products();
            UNROLLED for (int slice = 0; slice < 4; slice++)
                multiply_slice(acc, a + slice * SLICE_STEP(A_ALONG_K),
                               b + slice * SLICE_STEP(B_STAGED_ALONG_K), goes_on || slice > 0);
            end_product_batch();
            await_products(1);
            if (goes_on && item == 0) arrive(ring.free + before);
            before = ring.stage;
            advance(&ring);
        }
        await_products(0);
        const bool has_terms = tile.first_term < tile.end_term;
        if (has_terms && item == 0) arrive(ring.free + before);
        UNROLLED for (int e = 0; e < ACCUMULATORS; e++) pin_accumulator(acc[e]);
        hand_over(acc, has_terms, handover, pair);
    }
}

KERNEL contract_specialized(const Problem problem, const Grid grid, BUFFER(a), BUFFER(b), const Map a_map,
                            const Map b_map, const Boxes boxes, BUFFER(descriptions), EPILOGUE_PARAMS) {
    local uint4 memory[(STAGES * STAGE_BYTES + 2 * 64 * HANDOVER_PITCH + 256) / 16 + STAGES]
        __attribute__((aligned(1024)));
    local char *const handovers = (local char *)memory + STAGES * STAGE_BYTES;
    local char *const drafts = handovers + 2 * 64 * HANDOVER_PITCH;
    local Barrier *const barriers = (local Barrier *)(drafts + 256);
    const Ring ring = {(local char *)memory, barriers, barriers + STAGES, 0, 0};
    if (get_local_id(0) < 2 * STAGES) start_barrier(barriers + get_local_id(0), 2);
    publish_barriers();

    const uint warp = from_first_lane(get_local_id(0) / 32), pair = warp / 4 % 2;
    local char *const handover = handovers + pair * 64 * HANDOVER_PITCH;
    if (warp >= 16) {
        use_registers(LOADER_REGISTERS);
        global char *const own = POINTER(char, descriptions) + get_group_id(0) * 256;
        if (warp == 16) {
            describe_map(own, drafts, a_map, POINTER(element_t, a), true);
            if (get_local_id(0) % 32 == 0) load_operand(problem, grid, boxes, ring, true, own, a_map.lines);
        } else if (warp == 17) {
            describe_map(own + 128, drafts + 128, b_map, POINTER(element_t, b), false);
            if (get_local_id(0) % 32 == 0) load_operand(problem, grid, boxes, ring, false, own + 128, b_map.lines);
        }
    } else if (warp >= 8) {
        use_registers(EPILOGUE_REGISTERS);
        EACH_TILE {
            TAKE_TILE;
            tile.row += pair * 64;
            ROLLED for (int taken = 0; taken < TILE_N; taken += HANDOVER_COLUMNS) {
                signal_pair(HANDOVER_FREE(pair));
                await_pair(HANDOVER_FULL(pair));
                store_handover(EPILOGUE_ARGS, boxes, tile, handover);
                tile.column += HANDOVER_COLUMNS;
            }
        }
    } else {
        use_registers(MULTIPLIER_REGISTERS);
        multiply_tiles(problem, grid, ring, handover, pair);
    }
}
