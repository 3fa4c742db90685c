// What the stand-in asks NVIDIA's NCCL. A test sets the answer.
int version;

int ncclGetVersion(int* result) {
  *result = version;
  return 0;
}
