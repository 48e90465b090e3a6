#include "tests/c/memory/failing_new.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> successes_left = 0;  // Negative once one has failed.
std::atomic<int64_t> failures_in_all = 0;
std::atomic<bool> is_paused = false;

bool MustFail() {
  const int64_t failures = failures_in_all;
  if (failures == 0 || is_paused) return false;
  const int64_t left = --successes_left;
  return left < 0 && left >= -failures;
}

void* Allocate(size_t size) noexcept { return std::malloc(size == 0 ? 1 : size); }

}  // namespace

void fail_allocations(int64_t successes, int64_t failures) {
  successes_left = successes;
  failures_in_all = failures;
}

void pause_failing_allocations(int paused) { is_paused = paused != 0; }

int stop_failing_allocations() {
  failures_in_all = 0;
  return successes_left < 0 ? 1 : 0;
}

// The sanitizers replace every form, so every form that can meet these must be replaced too.
// The nothrow forms never fail: their callers carry on, which would end a sweep early.
void* operator new(size_t size) {
  void* block = MustFail() ? nullptr : Allocate(size);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new[](size_t size) { return operator new(size); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return Allocate(size); }
void* operator new[](size_t size, const std::nothrow_t&) noexcept { return Allocate(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete[](void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
void operator delete[](void* block, size_t) noexcept { std::free(block); }
