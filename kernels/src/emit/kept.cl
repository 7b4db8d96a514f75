// What a part is told about the weights that it may keep in local memory between iterations.
//
// KEPT      its room there
// KEEPING   FILLS for a run that only copies its weights there, READS for one that finds them there
//
// A launch that defines neither keeps nothing.

#define KEEPS_NOTHING 0
#define FILLS 1
#define READS 2

#ifndef KEPT
#define KEPT ((local uint4 *)0)
#define KEEPING KEEPS_NOTHING
#endif
