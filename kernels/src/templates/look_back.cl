// Gives each tile of a line the total of the tiles before it, within one launch.
//
// A work-group takes its tile from a counter, so that it waits only for groups that have started.
// Tiles publish their own totals, and the last of each span of GROUP tiles publishes the span's. No
// total depends on which others were ready, so the order of a sum is fixed.
//
// ELEMENT, COMBINE(a, b), IDENTITY   a type, a function that is associative and commutative, and
//                                    the element that changes nothing
// GROUP                              the work-items in a group, a power of two
//
// Needs barrier.cl. Defines LookBack, take_tile, over_group and before_tile, which all work-items call.
// `marks` starts as zeros: the counter, and then a word for each of `totals`.

#define FAN (GROUP < 16 ? GROUP : 16)

typedef struct {
    ELEMENT items[GROUP], fans[GROUP / FAN];
    uint ticket;
} LookBack;

static inline uint take_tile(global uint *marks, local LookBack *scratch) {
    if (get_local_id(0) == 0) scratch->ticket = atomic_inc(marks);
    barrier(CLK_LOCAL_MEM_FENCE);
    return scratch->ticket;
}

static inline void publish(global uint *marks, global ELEMENT *totals, uint slot, ELEMENT total) {
    totals[slot] = total;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    arrive(marks + 1 + slot);
}

static inline ELEMENT published(global uint *marks, global ELEMENT *totals, uint slot) {
    for (uint polls = 0; !poll(marks + 1 + slot, &polls);) {}
    return ((volatile global ELEMENT *)totals)[slot];
}

static inline ELEMENT over_group(ELEMENT own, local LookBack *scratch) {
    const uint item = get_local_id(0);
    scratch->items[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < GROUP / FAN) {
        ELEMENT fan = IDENTITY;
        for (uint k = 0; k < FAN; k++) fan = COMBINE(fan, scratch->items[item + k * (GROUP / FAN)]);
        scratch->fans[item] = fan;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    ELEMENT all = IDENTITY;
    for (uint k = 0; k < GROUP / FAN; k++) all = COMBINE(all, scratch->fans[k]);
    return all;
}

// `ticket` numbers the tiles of all lines, each of which has `tiles`. `own` is this tile's total.
static inline ELEMENT before_tile(global uint *marks, global ELEMENT *totals, uint ticket, uint tiles,
                                  ELEMENT own, local LookBack *scratch) {
    const uint item = get_local_id(0), tile = ticket % tiles, within = tile % GROUP;
    const uint spans = get_num_groups(0) + ticket / tiles * (tiles / GROUP);
    if (item == 0) publish(marks, totals, ticket, own);
    ELEMENT near = IDENTITY, far = IDENTITY;
    if (item < within) near = published(marks, totals, ticket - within + item);
    near = over_group(near, scratch);
    if (item == 0 && within == GROUP - 1) publish(marks, totals, spans + tile / GROUP, COMBINE(near, own));
    for (uint span = item; span < tile / GROUP; span += GROUP) {
        const ELEMENT total = published(marks, totals, spans + span);
        far = COMBINE(far, total);
    }
    far = over_group(far, scratch);
    return COMBINE(far, near);
}
