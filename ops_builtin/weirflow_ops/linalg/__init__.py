"""The linalg family: solvers, determinants, diagonals, decompositions and matrix functions."""

OPS: dict[str, str] = {
    "solvers": "MatrixInverse MatrixSolve MatrixTriangularSolve Cholesky",
    "determinants": "MatrixDeterminant LogMatrixDeterminant",
    "diagonals": "MatrixDiag MatrixDiagPart MatrixSetDiag MatrixBandPart Diag DiagPart",
    "bands": """MatrixDiagV2 MatrixDiagV3 MatrixDiagPartV2 MatrixDiagPartV3
        MatrixSetDiagV2 MatrixSetDiagV3""",
    "factors": "Qr Lu",
    "spectra": "Svd SelfAdjointEigV2 Eig",
    "least_squares": "MatrixPseudoInverse MatrixSolveLs",
    "functions": "MatrixExponential MatrixSquareRoot MatrixLogarithm",
    "tridiagonal": "TridiagonalSolve",
    "vectors": "Cross",
}

GPU_KERNELS = [
    "gpu.solvers",
    "gpu.reflections",
    "gpu.spectra",
    "gpu.exponential",
    "gpu.diagonals",
    "gpu.vectors",
]
