# A 3x3 convolution with a border of zeros. examples/c/convolution.c runs the library that this builds.
#
#     tensile tune convolution.yaml OUT
BenchmarkProblems:
  - - OperationType: ConvolutionForward
      DataType: s
      ConvolutionConfig:
        - TensorAFormat: NCHW
        - Filter: 3x3
        - PadStart: 1x1
        - PadEnd: 1x1
    - ForkParameters:
        - WorkGroup: [[8, 8, 1], [16, 4, 1]]
        - ThreadTile: [[4, 2]]
        - DepthU: [8]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - Conv: {n: 2, c: 8, k: 16, h: 10, w: 12}
