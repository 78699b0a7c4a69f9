// A Vulkan driver that hands everything to the one at REAL_DRIVER, and loses the device at call number LOSE_AFTER of
// the function LOSE_IN. Or it empties submit number DROP, and says nothing.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kDeviceLost = -4 };
typedef void* (*Lookup)(void* object, const char* name);
typedef int (*Call)(intptr_t, intptr_t, intptr_t, intptr_t);

static void* real(const char* name) { return dlsym(dlopen(getenv("REAL_DRIVER"), RTLD_NOW), name); }

static int is_lost;
static int calls;

static int call(const char* name, void* function, intptr_t a, intptr_t b, intptr_t c, intptr_t d) {
  // The work itself goes on, so that nothing is freed under it.
  const int result = ((Call)function)(a, b, c, d);
  if (strcmp(name, getenv("LOSE_IN")) == 0 && calls++ == atoi(getenv("LOSE_AFTER"))) is_lost = 1;
  return is_lost ? kDeviceLost : result;
}

#define LOSING(name)                                                         \
  static void* real_##name;                                                  \
  static int losing_##name(intptr_t a, intptr_t b, intptr_t c, intptr_t d) { \
    return call(#name, real_##name, a, b, c, d);                             \
  }
LOSING(vkWaitSemaphores)
LOSING(vkGetSemaphoreCounterValue)

/// The start of a VkSubmitInfo.
typedef struct {
  int type;
  void* next;
  uint32_t wait_count;
  void* waits;
  void* stages;
  uint32_t command_buffer_count;
} Submit;

static int (*wait_until_idle)(intptr_t queue);
static void* real_vkQueueSubmit;
static int losing_vkQueueSubmit(intptr_t queue, intptr_t count, intptr_t submit, intptr_t fence) {
  static int submits;
  if (getenv("DROP") && submits++ == atoi(getenv("DROP"))) ((Submit*)submit)->command_buffer_count = 0;
  const int result = call("vkQueueSubmit", real_vkQueueSubmit, queue, count, submit, fence);
  // The caller frees what a failed submit would have used.
  if (is_lost) wait_until_idle(queue);
  return result;
}

static Lookup real_device_lookup;

static void* device_lookup(void* device, const char* name) {
  void* const found = real_device_lookup(device, name);
  wait_until_idle = (int (*)(intptr_t))real_device_lookup(device, "vkQueueWaitIdle");
#define REPLACE(function) \
  if (found && strcmp(name, #function) == 0) return real_##function = found, (void*)losing_##function;
  REPLACE(vkQueueSubmit)
  REPLACE(vkWaitSemaphores)
  REPLACE(vkGetSemaphoreCounterValue)
  return found;
}

void* vk_icdGetInstanceProcAddr(void* instance, const char* name) {
  void* const found = ((Lookup)real("vk_icdGetInstanceProcAddr"))(instance, name);
  if (!found || strcmp(name, "vkGetDeviceProcAddr") != 0) return found;
  real_device_lookup = (Lookup)found;
  return (void*)device_lookup;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  return ((int (*)(uint32_t*))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}
