"""A plain sample is a belief too: each mark is as likely as any other."""

import leastloss as ll

marks = [56, 93, 88, 72, 65]
mean, median = ll.estimate(marks, "squared"), ll.estimate(marks, "absolute")
print(f"mean {mean:g}, median {median:g}")
