"""The best guess at a child's age depends on what a wrong guess costs."""

import leastloss as ll

age = ll.Belief({10: 0.2, 11: 0.4, 12: 0.3, 13: 0.1})
guesses = {
    "squared": ll.estimate(age, "squared"),
    "absolute": ll.estimate(age, "absolute"),
    "all-or-nothing": ll.estimate(age, "all-or-nothing"),
    "too low costs 4 times too high": ll.estimate(age, "absolute", too_low=4),
}
for loss, guess in guesses.items():
    print(f"{loss}: {guess:g}")
