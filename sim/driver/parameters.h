// Where each parameter of a module's kernels lies, as its PTX or its cubin says.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace sim {

struct Parameter {
  size_t offset;
  size_t size;
};

class Parameters {
 public:
  // The image need not last. A fat binary is unpacked only if it is asked about.
  void read(const void* image);
  // Null if the image does not say.
  const std::vector<Parameter>* of(const std::string& kernel);

 private:
  void read_code(std::string_view bytes);

  std::map<std::string, std::vector<Parameter>> kernels_;
  std::string own_fat_binary_;
  std::string_view fat_binary_;
  size_t images_read_ = 0;
};

}  // namespace sim
