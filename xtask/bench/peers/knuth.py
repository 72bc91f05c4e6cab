"""The twin of `src/knuth.rs`."""


class Knuth:
    """The linear congruential generator of MMIX."""

    state = 0

    def below(self, bound: int) -> int:
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (self.state >> 33) % bound
