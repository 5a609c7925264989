# Source: the SoC table in Ascend/pytorch, torch_npu/csrc/core/npu/NpuVariables.cpp.
# The first SoC of a family is the one that its everyday names stand for.
# `compiles_kernels` is the default of jit_compile. fp8: the operator contracts in Ascend/op-plugin.
# `a2_or_later`: it has the fused operators that those contracts list from Atlas A2 on, such as npu_fusion_attention.
910A:
  names: [910A, "910", Ascend910]
  # To the runtime, the bare name Ascend910B is a first-generation part.
  socs: [Ascend910A, Ascend910PremiumA, Ascend910ProA, Ascend910ProB, Ascend910B]
  bf16: false
  fp8: false
  compiles_kernels: true
  a2_or_later: false
310P:
  names: [310P, Ascend310P]
  socs: [Ascend310P3, Ascend310P1, Ascend310P2, Ascend310P4, Ascend310P5, Ascend310P7]
  bf16: false
  fp8: false
  compiles_kernels: true
  a2_or_later: false
A2:
  names: [A2, 910B]
  socs: [Ascend910B3, Ascend910B1, Ascend910B2, Ascend910B2C, Ascend910B4, Ascend910B4-1]
  bf16: true
  fp8: false
  compiles_kernels: false
  a2_or_later: true
A3:
  names: [A3, 910C]
  socs: [Ascend910_9391, Ascend910_9392, Ascend910_9381, Ascend910_9382, Ascend910_9372, Ascend910_9362, Ascend910_9363]
  bf16: true
  fp8: false
  compiles_kernels: false
  a2_or_later: true
"950":
  names: ["950"]
  socs: [Ascend950]
  bf16: true
  fp8: true
  compiles_kernels: false
  a2_or_later: true
