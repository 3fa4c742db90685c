// Tensors, a view and a graph on ggml's CUDA backend. With an argument it leaks the tensors'
// buffer.
#include <ggml-alloc.h>
#include <ggml-cuda.h>
#include <stdio.h>

int main(int count, char** arguments) {
  ggml_backend_t cuda = ggml_backend_cuda_init(0);
  struct ggml_context* weights = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_tensor* input = ggml_new_tensor_2d(weights, GGML_TYPE_F32, 4096, 3);
  ggml_set_name(ggml_view_1d(weights, input, 7, 0), "view");
  ggml_set_name(ggml_new_tensor_1d(weights, GGML_TYPE_Q4_0, 96), "padded");
  struct ggml_tensor* matrix = ggml_new_tensor_2d(weights, GGML_TYPE_F32, 4096, 4096);
  ggml_set_name(matrix, "layer.12.matrix");
  const int line = __LINE__ + 1;
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(weights, cuda);
  ggml_backend_buffer_t plain = ggml_backend_alloc_buffer(cuda, 1000);
  ggml_backend_buffer_t pinned =
      ggml_backend_buft_alloc_buffer(ggml_backend_cuda_host_buffer_type(), 5000);

  struct ggml_context* work = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_cgraph* graph = ggml_new_graph(work);
  ggml_build_forward_expand(graph, ggml_relu(work, ggml_mul_mat(work, matrix, input)));
  ggml_gallocr_t planner = ggml_gallocr_new(ggml_backend_get_default_buffer_type(cuda));
  ggml_gallocr_alloc_graph(planner, graph);
  ggml_backend_graph_compute(cuda, graph);

  const size_t size = ggml_backend_buffer_get_size(buffer);
  printf("{\"line\": %d, \"buffer\": %zu, \"peak\": %zu}\n", line, size,
         size + ggml_backend_buffer_get_size(plain) + ggml_gallocr_get_buffer_size(planner, 0));
  ggml_gallocr_free(planner);
  ggml_backend_buffer_free(pinned);
  ggml_backend_buffer_free(plain);
  if (count == 1) ggml_backend_buffer_free(buffer);
  ggml_backend_free(cuda);
  return 0;
}
