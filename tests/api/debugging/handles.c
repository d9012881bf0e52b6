// Labels, and the list of open handles.
#include "../../lifetime/recovery/recovery.h"

static void add_line(void *lines, const cuhold_handle_info *h) {
  EQUAL(h->struct_size, sizeof *h);
  *(char **)lines = text("%s%s:%s:%llu:%d:%u ", *(char **)lines, h->kind, h->label, (unsigned long long)h->bytes,
                         h->ordinal, h->is_stale);
}

static void check_list(cuhold_instance instance, const char *expected) {
  char *lines = "";
  OK(cuhold_handle_list(instance, add_line, &lines));
  SAYS(lines, expected);
  EQUAL(strlen(lines), strlen(expected));
}

static void close_it(void *unused, const cuhold_handle_info *handle) { (void)unused, OK(cuhold_close(handle->id)); }

TEST(open_handles_are_listed_with_labels_and_sizes_through_a_restart, ANY) {
  cuhold_instance instance = new_instance(), other = new_instance();
  cuhold_device device = new_device(instance, 0);
  cuhold_buffer kept = new_buffer(device, 1000), closed = new_buffer(device, 24);
  cuhold_pinned pinned = new_pinned(device, 4096);
  cuhold_module module = new_module(device, KERNELS);
  new_kernel(module, "add");
  OK(cuhold_handle_label(kept.id, "first"));
  OK(cuhold_handle_label(kept.id, "%s \"é\""));
  OK(cuhold_handle_label(pinned.id, "gone"));
  OK(cuhold_handle_label(pinned.id, ""));
  OK(cuhold_handle_label(closed.id, "closed"));
  OK(cuhold_close(closed.id));
  OK(cuhold_close(module.id));
  check_list(instance, "device::0:0:0 buffer:%s \"é\":1000:0:0 pinned::4096:0:0 kernel:add:0:0:0 ");
  check_list(other, "");

  FAILS(CUHOLD_ERR_CLOSED, cuhold_handle_label(closed.id, "late"));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_handle_label(kept.id, NULL), "NULL");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_handle_label(kept.id, "\xff"), "UTF-8");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_handle_label(kept.id, text("%256s", "")), "256 bytes");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_handle_label(instance.id, "x"), "instance");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_handle_label(0, "x"));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_handle_list(instance, NULL, NULL), "NULL");

  OK(cuhold_device_abort(device));
  OK(cuhold_handle_label(device.id, "lost"));
  OK(cuhold_device_restart(device, PATIENCE_MS));
  new_stream(device);
  check_list(instance, "device:lost:0:0:0 buffer:%s \"é\":0:0:1 pinned::4096:0:1 kernel::0:0:1 stream::0:0:0 ");
  OK(cuhold_handle_list(instance, close_it, NULL));
  check_list(instance, "");
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_handle_list(instance, close_it, NULL));
}
