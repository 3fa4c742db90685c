/* gpumem's API for C and C++. It is this header alone, and finds the preloaded library at run
 * time: a program that uses it runs without gpumem too, and each call then returns
 * GPUMEM_NOT_PROFILED and does nothing else. Any thread may call any function.
 *
 * A `device` is "GPU:0", "cuda:0", "0", TensorFlow's full name or a UUID, by the process's own
 * ordinals. A call that names one starts the CUDA driver, if the program has not yet. */
#ifndef GPUMEM_GPUMEM_H
#define GPUMEM_GPUMEM_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(*-use-nullptr,*-static-initializers): this is C too. */
#ifdef __cplusplus
extern "C" {
#endif

typedef enum gpumem_status {
  GPUMEM_OK = 0,
  GPUMEM_NOT_PROFILED = 1,
  GPUMEM_INVALID_ARGUMENT = 2,
  GPUMEM_NOT_A_GPU = 3,
  GPUMEM_NO_SUCH_DEVICE = 4,
  GPUMEM_UNKNOWN_POINTER = 5,
  GPUMEM_UNBALANCED = 6,
  GPUMEM_UNAVAILABLE = 7
} gpumem_status;

/* In place of a figure that is not known. */
#define GPUMEM_UNKNOWN UINT64_MAX

/* Bytes. The peaks are those since the last reset. */
typedef struct gpumem_memory_info {
  uint64_t current; /* obtained through the driver */
  uint64_t peak;
  uint64_t in_use; /* handed out by a pool; GPUMEM_UNKNOWN until one reports a block */
  uint64_t in_use_peak;
} gpumem_memory_info;

typedef struct gpumem_memory_totals {
  uint64_t num_bytes; /* device, managed and pinned */
  uint64_t num_bytes_in_gpu;
  uint64_t num_data_buffers; /* live driver allocations */
  uint64_t num_tensors;      /* live pool blocks and allocations outside pools, or UNKNOWN */
  int unreliable;
  size_t num_reasons;
  const char* const* reasons; /* they last as long as the process */
} gpumem_memory_totals;

typedef struct gpumem_leftovers {
  uint64_t bytes;
  uint64_t count;
} gpumem_leftovers;

/* One device, while a tidy scope is open. All threads count, and no reset changes it. */
typedef struct gpumem_usage {
  uint64_t allocations; /* since the process began, pool blocks included */
  uint64_t peak;        /* since the scope began */
  uint64_t in_use_peak; /* likewise; GPUMEM_UNKNOWN unless each pool reports its blocks */
  uint64_t unkept;      /* live now, pool blocks included, and neither kept nor a pool's segment */
} gpumem_usage;

/* What a block is to its layer. */
typedef enum gpumem_memory_type {
  GPUMEM_PARAMETERS = 0,
  GPUMEM_PARAMETER_GRADIENTS = 1,
  GPUMEM_UPDATER_STATE = 2,
  GPUMEM_ACTIVATIONS = 3,
  GPUMEM_ACTIVATION_GRADIENTS = 4,
  GPUMEM_WORKING = 5,
  GPUMEM_CACHED = 6,
  GPUMEM_OTHER = 7,
  GPUMEM_KV_CACHE = 8
} gpumem_memory_type;

/* What the library's one function, gpumem_api(), returns. Later releases only add to its end. */
typedef struct gpumem_functions {
  size_t size;
  gpumem_status (*get_memory_info)(const char*, gpumem_memory_info*);
  gpumem_status (*reset_memory_stats)(const char*);
  gpumem_status (*get_memory_growth)(const char*, int*);
  gpumem_status (*memory)(gpumem_memory_totals*);
  gpumem_status (*set_log_device_placement)(int);
  gpumem_status (*scope_begin)(const char*);
  gpumem_status (*scope_end)(void);
  gpumem_status (*tidy_begin)(const char*);
  gpumem_status (*tidy_end)(gpumem_leftovers*);
  gpumem_status (*keep)(const void*);
  gpumem_status (*pool_allocate)(const void*, size_t);
  gpumem_status (*pool_free)(const void*);
  gpumem_status (*tidy_usage)(gpumem_usage*, size_t*, uint64_t*);
  gpumem_status (*label)(const void*, int);
} gpumem_functions;

/* Null without gpumem. */
static inline const gpumem_functions* gpumem_find_functions(void) {
  static const gpumem_functions* found = NULL;
  static int looked = 0;
  if (!__atomic_load_n(&looked, __ATOMIC_ACQUIRE)) {
    const gpumem_functions* (*api)(void) = NULL;
    void* symbol = dlsym(NULL /* RTLD_DEFAULT */, "gpumem_api");
    if (symbol == NULL) dlerror();
    __builtin_memcpy(&api, &symbol, sizeof api);
    __atomic_store_n(&found, api != NULL ? api() : NULL, __ATOMIC_RELAXED);
    __atomic_store_n(&looked, 1, __ATOMIC_RELEASE);
  }
  return __atomic_load_n(&found, __ATOMIC_RELAXED);
}

static inline int gpumem_is_profiled(void) { return gpumem_find_functions() != NULL; }

#define GPUMEM_CALL(call) \
  (gpumem_is_profiled() ? gpumem_find_functions()->call : GPUMEM_NOT_PROFILED)

static inline gpumem_status gpumem_get_memory_info(const char* device, gpumem_memory_info* info) {
  return GPUMEM_CALL(get_memory_info(device, info));
}

/* Both peaks become the current values; the report keeps the whole run's. NULL is all devices. */
static inline gpumem_status gpumem_reset_memory_stats(const char* device) {
  return GPUMEM_CALL(reset_memory_stats(device));
}

/* 0 if the process took most of the card up front, else 1. */
static inline gpumem_status gpumem_get_memory_growth(const char* device, int* grows) {
  return GPUMEM_CALL(get_memory_growth(device, grows));
}

static inline gpumem_status gpumem_memory(gpumem_memory_totals* totals) {
  return GPUMEM_CALL(memory(totals));
}

static inline gpumem_status gpumem_set_log_device_placement(int on) {
  return GPUMEM_CALL(set_log_device_placement(on));
}

/* Scopes nest on each thread, with one another and with NVTX ranges. The name is copied. */
static inline gpumem_status gpumem_scope_begin(const char* name) {
  return GPUMEM_CALL(scope_begin(name));
}
static inline gpumem_status gpumem_scope_end(void) { return GPUMEM_CALL(scope_end()); }

/* A scope that should free all that its thread allocates in it. What it leaves is given in
 * `leftovers`, which may be NULL, and in the report. Nothing is freed. */
static inline gpumem_status gpumem_tidy_begin(const char* name) {
  return GPUMEM_CALL(tidy_begin(name));
}
static inline gpumem_status gpumem_tidy_end(gpumem_leftovers* leftovers) {
  if (leftovers != NULL) leftovers->bytes = leftovers->count = 0;
  return GPUMEM_CALL(tidy_end(leftovers));
}

/* For this thread's innermost tidy scope, by ordinal. `count` is the room in `devices`, and becomes
 * the number of devices, which may be more; that is 0 until the program starts the driver.
 * `other_unkept`, which may be NULL, gets the same as `unkept` for managed and pinned memory. */
static inline gpumem_status gpumem_tidy_usage(gpumem_usage* devices, size_t* count,
                                              uint64_t* other_unkept) {
  if (gpumem_is_profiled() &&
      gpumem_find_functions()->size <= offsetof(gpumem_functions, tidy_usage))
    return GPUMEM_UNAVAILABLE;
  return GPUMEM_CALL(tidy_usage(devices, count, other_unkept));
}

/* This allocation is meant to live on: it is no leak, and no tidy scope's leftover. `pointer` is
 * any address in it, an array or a cuMemCreate handle. */
static inline gpumem_status gpumem_keep(const void* pointer) { return GPUMEM_CALL(keep(pointer)); }

/* Gives a block its type for the whole of its life. Its layer is the scope that it was allocated
 * in. `pointer` is as for gpumem_keep. */
static inline gpumem_status gpumem_label(const void* pointer, gpumem_memory_type type) {
  if (gpumem_is_profiled() && gpumem_find_functions()->size <= offsetof(gpumem_functions, label))
    return GPUMEM_UNAVAILABLE;
  return GPUMEM_CALL(label(pointer, type));
}

/* A pool of the program's own has handed out this block of device memory, or is taking it back.
 * The driver allocation that it lies in becomes the pool's, and so is no leak. */
static inline gpumem_status gpumem_pool_allocate(const void* pointer, size_t size) {
  return GPUMEM_CALL(pool_allocate(pointer, size));
}
static inline gpumem_status gpumem_pool_free(const void* pointer) {
  return GPUMEM_CALL(pool_free(pointer));
}

#undef GPUMEM_CALL

static inline const char* gpumem_status_text(gpumem_status status) {
  switch (status) {
    case GPUMEM_OK: return "success";
    case GPUMEM_NOT_PROFILED:
      return "the program is not being profiled; start it with `gpumem run`";
    case GPUMEM_INVALID_ARGUMENT: return "an argument is null, or the block is already reported";
    case GPUMEM_NOT_A_GPU: return "that is not a GPU, or not in a GPU's memory";
    case GPUMEM_NO_SUCH_DEVICE: return "the process has no such device";
    case GPUMEM_UNKNOWN_POINTER: return "that pointer is in no live allocation";
    case GPUMEM_UNBALANCED: return "no such scope is open on this thread";
    case GPUMEM_UNAVAILABLE: return "gpumem cannot tell";
  }
  return "unknown status";
}

#ifdef __cplusplus
}
/* NOLINTEND(*-use-nullptr,*-static-initializers) */

namespace gpumem {

class Scope {
 public:
  explicit Scope(const char* name) : open_(gpumem_scope_begin(name) == GPUMEM_OK) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    if (open_) gpumem_scope_end();
  }

 private:
  bool open_;
};

class Tidy {
 public:
  explicit Tidy(const char* name) : open_(gpumem_tidy_begin(name) == GPUMEM_OK) {}
  Tidy(const Tidy&) = delete;
  Tidy& operator=(const Tidy&) = delete;
  ~Tidy() { end(); }

  /* Ends it early, to see what it left. */
  gpumem_leftovers end() {
    if (open_) gpumem_tidy_end(&leftovers_);
    open_ = false;
    return leftovers_;
  }

 private:
  bool open_;
  gpumem_leftovers leftovers_ = {0, 0};
};

template <class T>
T* keep(T* pointer) {
  gpumem_keep(pointer);
  return pointer;
}

}  // namespace gpumem
#endif

#endif
