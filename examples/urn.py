"""An urn holds 5 balls, and some are red. Balls are drawn and put back. How many are red?"""

import leastloss as ll


def draw(red):
    return {"red": red / 5, "white": 1 - red / 5}


two_draws = ll.Likelihood(["red", "red"], draw, range(6))
three_draws = ll.Likelihood(["red", "red", "white"], draw, range(6))
posterior = ll.Belief.uniform(range(6)).update(three_draws)

print(two_draws, "is greatest at", two_draws.maximum)
print(three_draws, "is greatest at", three_draws.maximum)
print(posterior, "is most probable at", posterior.likeliest)
