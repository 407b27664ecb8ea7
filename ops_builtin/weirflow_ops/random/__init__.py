"""Random numbers. Every draw is a pure function of a seed of two integers."""

OPS = {
    "basic": (
        "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal "
        "StatelessRandomUniformInt StatelessRandomUniformFullInt"
    ),
    "choices": "StatelessMultinomial StatelessRandomPermutation",
    "distributions": (
        "StatelessRandomGammaV2 RandomGammaGrad StatelessRandomPoisson StatelessRandomBinomial "
        "StatelessParameterizedTruncatedNormal"
    ),
    "imported": (
        "RandomUniform RandomStandardNormal TruncatedNormal RandomShuffle Multinomial RandomGamma "
        "RandomPoissonV2 StatelessRandomGetKeyCounter StatelessRandomUniformV2 "
        "StatelessRandomNormalV2 StatelessTruncatedNormalV2 StatelessRandomUniformIntV2 "
        "StatelessRandomUniformFullIntV2 StatelessShuffle"
    ),
}

GPU_KERNELS = ["gpu.basic", "gpu.choices", "gpu.distributions"]
