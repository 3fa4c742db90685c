#include "analyzer/frameworks/framework.h"

namespace gpumem::frameworks {

Framework kokkos() {
  return {
      .maker = format::Maker::kokkos,
      .pool = format::Pool::kokkos,
      .title = "Kokkos",
      .why_unseen = "it loaded no tool, as before version 3.7 or with an empty KOKKOS_TOOLS_LIBS"};
}

}  // namespace gpumem::frameworks
