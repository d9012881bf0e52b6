// Parts of buffers, pitched copies, and pinned memory as an argument.
#include "support.hpp"

using Ints = std::array<int, 6>;

TEST(parts_are_copied_filled_and_launched_on_like_buffers) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  cuhold::Buffer buffer = rig.gpu.alloc(sizeof(Ints));
  cuhold::Pinned pinned = rig.gpu.alloc_pinned(8);
  const cuhold::BufferPart first = buffer.part(0, 8), rest = buffer.part(8, 16);
  const int pair[] = {1, 2};
  rig.stream.upload(first, pair);
  rig.stream.fill(rest, 7);
  rig.stream.copy(rest.part(4, 12), first);
  rig.stream.launch(rig.module.kernel("add"), one_thread, rest, 10, 1);
  CHECK(rig.read<Ints>(buffer) == Ints{1, 2, 17, 1, 2, 7});

  rig.stream.download_pinned(rest.part(0, 8), pinned);
  rig.stream.launch(rig.module.kernel("add"), one_thread, pinned, 100, 1);
  rig.stream.launch(rig.module.kernel("add"), one_thread, pinned.at(4), 200, 1);
  rig.stream.upload_pinned(first, pinned);
  int got[2];
  rig.stream.download(first, got);
  CHECK(got[0] == 117 && got[1] == 201);

  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "does not fit", buffer.part(8, 17));
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "does not fit", rest.part(17, 0));
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "does not fit", rig.stream.copy(first, rest));
}

TEST(each_copy_takes_rows_in_place_of_a_size) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  cuhold::Buffer matrix = rig.gpu.alloc(sizeof(Ints));
  cuhold::Pinned pinned = rig.gpu.alloc_pinned(8);
  const cuhold::Pitched column(4, 2);
  int values[] = {1, 2};
  rig.stream.upload(matrix, 0, values, column.to(12));
  rig.stream.copy(matrix, 4, matrix, 0, column.to(12).from(12));
  rig.stream.download_pinned(matrix, 4, pinned, 0, column.from(8));
  rig.stream.upload_pinned(matrix, 8, pinned, 0, column.to(12));
  CHECK(rig.read<Ints>(matrix) == Ints{1, 1, 1, 2, 2, 2});
  rig.stream.download(matrix, 12, values, column.from(8));
  CHECK(values[0] == 2 && values[1] == 2);
}
