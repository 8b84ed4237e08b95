// Runs WRITERS calls of UPDATE on one cell as a GPU would: each makes one atomic in its turn.
// It prints how many atomics that took, and the cell. The function is in update.h.
#include <stdbool.h>
#include <stdio.h>
#include <ucontext.h>

typedef unsigned uint;
#define __global
#define as_uint(x) __builtin_bit_cast(uint, x)
#define as_float(x) __builtin_bit_cast(float, x)
#define get_global_id(axis) ((axis) ? 0 : current)

static ucontext_t scheduler, writers[WRITERS];
static char stacks[WRITERS][1 << 14];
static bool done[WRITERS];
static uint current, atomics, cell;

static uint atomic_cmpxchg(volatile uint* place, uint expected, uint x) {
  swapcontext(&writers[current], &scheduler);
  const uint old = *place;
  atomics++;
  *place = old == expected ? x : old;
  return old;
}

static uint atomic_xchg(volatile uint* place, uint x) {
  const uint old = atomic_cmpxchg(place, 0, 0);
  *place = x;
  return old;
}

#include "update.h"

static void write(void) {
  UPDATE(&cell, as_uint(1.0f + current));
  done[current] = true;
}

int main(void) {
  for (int i = 0; i < WRITERS; i++) {
    getcontext(&writers[i]);
    writers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
    writers[i].uc_link = &scheduler;
    makecontext(&writers[i], write, 0);
  }
  for (bool busy = true; busy;)
    for (busy = false, current = 0; current < WRITERS; current++)
      if (!done[current]) busy = true, swapcontext(&scheduler, &writers[current]);
  printf("%u %.0f\n", atomics, as_float(cell));
}
