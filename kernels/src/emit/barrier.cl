// A barrier across the work-groups of one launch.
//
// OpenCL does not promise that two groups run at the same time. So those that have started enrol
// first, and only they share the work and wait for each other. One that starts later does nothing.
//
// TAKES_PTX   1 for NVIDIA's instructions, which also empty the caches that could be stale;
//             0 for a device whose caches are coherent, as a CPU's are
//
// Defines Crew, enrol and wait_for_crew. Their `state` is three words that start as zeros.

#define CLOSED 0x80000000u
// The polls for which the first group keeps the roll open. A CPU's threads take milliseconds to wake.
#define PATIENCE (TAKES_PTX ? 64 : 1u << 24)
// Several seconds of polls. They stand still while another process has the device.
#define MOST_POLLS (TAKES_PTX ? 1u << 25 : 1u << 31)

typedef struct {
    uint member, size;
} Crew;

#if TAKES_PTX
static inline uint poll(global uint *word, uint *polls) {
    uint value;
    if (++*polls > MOST_POLLS) __asm__ __volatile__("trap;");
    __asm__ __volatile__("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"((ulong)word) : "memory");
    return value;
}

static inline void arrive(global uint *word) {
    __asm__ __volatile__("red.release.gpu.global.add.u32 [%0], 1;" ::"l"((ulong)word) : "memory");
}
#else
static inline uint poll(global uint *word, uint *polls) {
    // Not `__builtin_trap`, which does not return. PoCL would take it for an end of the kernel that
    // all work-items reach together, and let every one of them into a branch that is for the first.
    if (++*polls > MOST_POLLS) __builtin_debugtrap();
    return atomic_add(word, 0);
}

static inline void arrive(global uint *word) { atomic_inc(word); }
#endif

// One work-item of each group calls this. A group that is too late gets a size of 0.
static inline Crew enrol(global uint *state) {
    Crew crew = {atomic_inc(state), 0};
    if (crew.member & CLOSED) return crew;
    for (uint polls = 0; crew.size == 0;) {
        const uint roll = poll(state, &polls);
        if (roll == get_num_groups(0)) {
            crew.size = roll;
        } else if (roll & CLOSED) {
            crew.size = poll(state + 1, &polls);
        } else if (crew.member == 0 && polls > PATIENCE) {
            crew.size = atomic_or(state, CLOSED);
            atomic_xchg(state + 1, crew.size);
        }
    }
    return crew;
}

// Returns when the crew's groups have arrived `arrivals` times in all, and their writes can be read.
// Unless `meets`, it is a barrier of this group alone.
static inline void wait_for_crew(global uint *state, uint arrivals, bool meets) {
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    if (meets && get_local_id(0) == 0) {
        arrive(state + 2);
        for (uint polls = 0; poll(state + 2, &polls) < arrivals;) {}
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}
