// Labels, and the list of open handles.
#include "support.hpp"

TEST(a_labelled_buffer_is_listed_until_its_owner_goes) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  const size_t before = rig.cuda.handles().size();
  {
    auto buffer = rig.gpu.alloc(96);
    buffer.label("weights");
    THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "NUL", buffer.label(std::string("a\0b", 3)));
    const cuhold::HandleInfo last = rig.cuda.handles().at(before);
    CHECK(last.id == buffer.id() && last.kind == "buffer" && last.label == "weights" && last.bytes == 96);
  }
  CHECK(rig.cuda.handles().size() == before);
}
