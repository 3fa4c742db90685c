# Two dense layers of 20 inputs and 20 outputs, with no updater state.
dtype: float32
layers:
  - name: first
    type: Dense
    parameters: 1680                # (20 x 20 + 20) x 4 bytes
    parameter_gradients: 1680
    activations: {per_example: 80}
    activation_gradients: {per_example: 80}
    working: {per_example: 80}
    inference_working: 0
  - name: second
    type: Dense
    parameters: 1680
    parameter_gradients: 1680
    activations: {per_example: 80}
    activation_gradients: {per_example: 80}
    working: {per_example: 80}
    inference_working: 0
