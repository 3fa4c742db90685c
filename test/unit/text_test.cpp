#include "analyzer/base/strings.h"
#include "analyzer/document/encoding.h"
#include "analyzer/render/kernel_names.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"
#include "analyzer/report/layer_names.h"
#include "analyzer/symbols/stacks.h"
#include "gpumem/base/device_name.h"
#include "gpumem/base/size.h"
#include "test/unit/catch.h"

using namespace gpumem;

TEST_CASE("sizes read as users type them") {
  const auto [text, bytes] = GENERATE(table<const char*, uint64_t>({
      {"1048576", 1'048'576},
      {"0", 0},
      {"17 B", 17},
      {"512MiB", 536'870'912},
      {"1.5 GiB", 1'610'612'736},
      {"2GB", 2'000'000'000},
      {"2g", 2'147'483'648},
      {" 2gIb\t", 2'147'483'648},
      {".5k", 512},
      {"1.1kb", 1100},
      {"3Ti", 3'298'534'883'328},
  }));
  INFO(text);
  CHECK(parse_size(text).value_or(UINT64_MAX) == bytes);
}

TEST_CASE("what is no size, or an ambiguous one, is refused") {
  const char* text = GENERATE("", "GiB", "1,5 GiB", "1,000", "1 000", "-1", "1.5", "1.2.3G", "1e9",
                              "5 iB", "2 GiBs", "0x10", "8192PiB", "99999999999999999999");
  INFO(text);
  CHECK_FALSE(parse_size(text).has_value());
}

TEST_CASE("devices read in every spelling") {
  for (const char* text : {"GPU:12", "/gpu:12", "/device:GPU:12", "cuda:12", "12", " GPU : 12 ",
                           "/job:worker/replica:0/task:3/device:GPU:12"}) {
    INFO(text);
    CHECK(parse_device_name(text).ordinal == 12U);
  }
  for (const char* text :
       {"", "GPU", "GPU:", "GPU12", "GPU-12", "GPU:-1", "CPU:0", "job:", "99999999999"}) {
    INFO(text);
    CHECK_FALSE(parse_device_name(text).ordinal.has_value());
  }
  CHECK(parse_device_name("/device:cpu:0").is_cpu);
  CHECK(parse_device_name("gpu-AB-12").is_uuid("GPU-ab-12"));
  CHECK_FALSE(parse_device_name("GPU-ab").is_uuid("GPU-ab-12"));
}

TEST_CASE("a size without decimals is exact") {
  CHECK(human_size(1023) == "1023 B");
  CHECK(human_size(1 << 20) == "1 MiB");
  CHECK(human_size((1 << 20) + 1) == "1.00 MiB");
  CHECK(human_size(85'520'809'984) == "79.6 GiB");
  CHECK(grouped(1'000'007) == "1,000,007");
}

TEST_CASE("text for a terminal has no control characters") {
  CHECK(printable("a\tb\x7f") == "a\\x09b\\x7f");
  CHECK(printable("\xe6\x97\xa5") == "\xe6\x97\xa5");
  CHECK(printable("\xe6\x97") == "\\xe6\\x97");
  CHECK(printable("\xc0\x9b") == "\\xc0\\x9b");  // an overlong escape
  CHECK(printable(std::string{'\xe2', '\x80', '\xae'}) == "\\u202e");
  CHECK(render::shortened("\xc3\xa9\xc3\xa9\xc3\xa9 and so on", 5) == "\xc3\xa9\xc3\xa9...");
  CHECK(command_line({"run", "it's", "", "a=b"}) == "run 'it'\\''s' '' a=b");
  CHECK(demangled("f") == "f");
  CHECK(demangled("_Z5scalePfi") == "scale(float*, int)");
}

// Unicode's annex 11 gives these ideographs two columns each, and U+0301 combines with the "e".
TEST_CASE("columns line up around wide and combining characters") {
  render::Table table("lr");
  table.add({"scope", "n"});
  table.add({"訓練", "1"});
  table.add({"cafe\u0301", "22"});
  CHECK(table.text(0) == "scope   n\n訓練    1\ncafe\u0301   22\n");
  CHECK(table.lines_within(8, "01") == std::vector<std::string>{"scope", "訓練", "cafe\u0301"});
  CHECK(render::shortened("訓練訓練訓練", 8) == "訓練...");

  std::string marks = "e";
  for (int count = 0; count < 10'000; ++count) marks += "\u0301";
  CHECK(render::shortened(marks, 10).size() < 200);
}

TEST_CASE("text is the same in each encoding that editors save") {
  using namespace std::string_literals;
  const std::string text = "#訓\n😀";
  const std::string little = "#\0\x13\x8a\r\0\n\0\x3d\xd8\0\xde"s;
  const std::string big = "\0#\x8a\x13\0\r\xd8\x3d\xde\0"s;
  for (const std::string& bytes :
       {text, "\ufeff\ufeff" + text, little, "\xff\xfe" + little, big, "\xfe\xff" + big})
    CHECK(decoded_text(bytes) == text);
  CHECK_FALSE(decoded_text(little.substr(0, 10)));  // half of a pair
  CHECK_FALSE(decoded_text(little.substr(0, 7)));
  CHECK_FALSE(decoded_text("abc\0d"s));
  CHECK_FALSE(decoded_text("a\0\0\0b\0"s));
}

TEST_CASE("a function's short name has no types in it") {
  const std::pair<const char*, const char*> cases[] = {
      {"main", "main"},
      {"void ns::Pool<float, std::less<int> >::grow<3>(char const*, void (*)(int)) const &",
       "ns::Pool::grow"},
      {"(anonymous namespace)::load[abi:cxx11](int)", "load"},
      {"Buffer::operator new(unsigned long)", "Buffer::operator new"},
      {"Key::operator<(Key const&) const", "Key::operator<"},
      {"train(int)::{lambda(int)#1}::operator()(int) const", "train::{lambda#1}::operator()"},
      {"(code made at run time)", "(code made at run time)"},
  };
  for (const auto& [name, expected] : cases) CHECK(report::short_name(name) == expected);
}

TEST_CASE("a stack begins with the code that called the static runtime") {
  const auto first_of = [](std::initializer_list<const char*> names) {
    report::Stack stack;
    for (const char* name : names) stack.push_back({name, {}, {}, "train"});
    symbols::drop_runtime_frames(stack);
    return stack.empty() ? "" : stack[0].function;
  };
  CHECK(first_of({"libcudart_static_5382377d", "__cudart512", "cudaMalloc",
                  "cudaError cudaMalloc<float>(float**, unsigned long)", "load()"}) == "load()");
  CHECK(first_of({"train+0x91a2", "train+0x4c10", "cudaMallocAsync", "cudaSetup", "main"}) ==
        "cudaSetup");
  // These are the program's own.
  CHECK(first_of({"cudaSetup", "main"}) == "cudaSetup");
  CHECK(first_of({"train+0x91a2", "main"}) == "train+0x91a2");
}

TEST_CASE("the text names a library's entry point and the user's code, not what lies between") {
  const report::Stack stack{{"libcublas.so.13+0x9a0", {}, {}, "libcublas.so.13"},
                            {"libcublas.so.13+0x711", {}, {}, "libcublas.so.13"},
                            {"cublasCreate_v2", {}, {}, "libcublas.so.13"},
                            {"std::call_once<int>(int)", "/usr/include/c++/12/mutex", 900, "train"},
                            {"solve(int)", "/src/solver.cpp", 88, "train"}};
  CHECK(render::one_line({1, 1, {}, "step", stack}) ==
        "cublasCreate_v2 in libcublas.so.13 < solve at solver.cpp:88, scope step");
}

TEST_CASE("layers that repeat are named by their ranges") {
  CHECK(report::folded_name({"layers.0.mlp", "layers.2.mlp", "layers.1.mlp"}) == "layers.0-2.mlp");
  CHECK(report::folded_name({"0", "2", "3"}) == "{0,2-3}");
  CHECK(report::folded_names({"layer1.0", "layer2.0", "layer1.1"}) == "layer1.0-1, layer2.0");
}

TEST_CASE("a kernel's short name keeps what tells it from the others") {
  const std::string start = "void at::native::vectorized_elementwise_kernel<4, at::native::";
  const std::string end = ", std::array<char*, 1ul> >(int, std::array<char*, 1ul>)";
  const std::vector<std::string> expected{"vectorized_elementwise_kernel<FillFunctor, float>",
                                          "vectorized_elementwise_kernel<FillFunctor, long>",
                                          "vectorized_elementwise_kernel<CUDAFunctor_add>",
                                          "step(float*)"};
  CHECK(render::short_kernel_names(
            {start + "FillFunctor<float>" + end, start + "FillFunctor<long>" + end,
             start + "CUDAFunctor_add<float>" + end, "step(float*)"}) == expected);
}
