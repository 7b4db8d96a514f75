// Many small kernels in one launch. A table lists them as tasks, each with the number of its part's
// code and with its arguments, so that one program serves every layer and every size.
//
// ITEMS          work-items in a group
// GRID           1 if all groups share each task, and wait for each other at the end of a phase;
//                0 if each group has the same slab of every task of one strand to itself
// TABLE_WORDS    room for the table, and SCRATCH_WORDS for the parts, in words of 8 bytes
// KEPT_UNITS     room for the weights that stay between iterations, in units of 32 bytes
// TENSORS        buffers that the table can name; TENSOR_PARAMS declares them, and
//                KEEP_TENSORS(to) stores their pointers
//
// Needs `run_part` and kept.cl, and for GRID barrier.cl. Defines the kernel persistent.

typedef struct {
    uint barrier_state[4];
    uint words, tasks;
    uint swapped;  // tensors that change places with their neighbours after each iteration
    uint slabs;
    ulong iterations;
} Header;

typedef struct {
    ushort part;
    ushort kept;  // one more than the first unit of its weights, or 0
    uint items;
    uint arguments;  // their first word
    ushort ends_phase, strand;
} Task;

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void persistent(BUFFER(table), TENSOR_PARAMS) {
    local ulong table[TABLE_WORDS], scratch[SCRATCH_WORDS];
    local uint8 kept[KEPT_UNITS ? KEPT_UNITS : 1];
    global char *local tensors[TENSORS];
    const uint local_id = get_local_id(0);
    const Header header = *POINTER(Header, table);
    for (uint word = sizeof(Header) / 8 + local_id; word < header.words; word += ITEMS)
        table[word] = POINTER(ulong, table)[word];
    // Without `volatile`, a compiler loads all pointers before it stores one, and spills them.
    if (local_id == ITEMS - 1) KEEP_TENSORS(((global char *volatile local *)tensors));
#if GRID
    local Crew enrolled;
    if (local_id == 0) enrolled = enrol(POINTER(uint, table));
    barrier(CLK_LOCAL_MEM_FENCE);
    const Crew crew = enrolled;
    const int iterations = crew.size > 0 ? header.iterations : 0;
    // In a smaller crew, a group has more weights than it has room for.
    const bool keeps = KEPT_UNITS && crew.size == get_num_groups(0);
    uint arrivals = 0, first = crew.member * ITEMS;
#else
    const int iterations = header.iterations;
    const bool keeps = KEPT_UNITS;
    const uint slab = (uint)get_group_id(0) % header.slabs, strand = (uint)get_group_id(0) / header.slabs;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

    // Iteration -1 only copies weights to local memory.
    for (int iteration = keeps ? -1 : 0; iteration < iterations; iteration++) {
        const uint swapped = (iteration & 1) * header.swapped;
        for (uint number = 0; number < header.tasks; number++) {
            const Task task = ((local const Task *)(table + sizeof(Header) / 8))[number];
            const uint keeping = !keeps || !task.kept ? KEEPS_NOTHING : iteration < 0 ? FILLS : READS;
            const bool runs = iteration >= 0 || keeping == FILLS;
#define RUN(item, start)                                                                           \
    run_part(task.part, item, start, table + task.arguments, tensors, swapped, iteration, scratch, \
             kept + max(task.kept - 1, 0), keeping)
#if GRID
            // The next task of a phase starts with the groups that this one has left idle.
            for (; first < task.items; first += crew.size * ITEMS)
                if (runs) RUN(first + local_id, 0);
            first -= (task.items + ITEMS - 1) / ITEMS * ITEMS;
            if (task.ends_phase) first = crew.member * ITEMS, arrivals += crew.size;
            wait_for_crew(POINTER(uint, table), arrivals, task.ends_phase);
#else
            // A work-item beyond the slab is given an item beyond them all, so that it does nothing.
            const uint start = slab * task.items, beyond = header.slabs * task.items;
            for (uint first = runs && task.strand == strand ? 0 : task.items; first < task.items; first += ITEMS) {
                const uint item = first + local_id;
                RUN(item < task.items ? start + item : beyond + item, start);
            }
            barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
#endif
        }
    }
}
