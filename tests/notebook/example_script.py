"""What the scripted model says to the example notebook."""

from summonr.testing import call, reply

PLOT = """\
import matplotlib.pyplot as plt
table = df.pivot(index="month", columns="region", values="revenue")
table.plot(marker="o", figsize=(7, 2.2), ylabel="revenue")
plt.savefig("revenue.png")
plt.show()
df[df.revenue.isna()]"""
REPORT = """\
import pandas as pd

sales = pd.read_csv("sales.csv")
print(sales.groupby("region").revenue.sum().to_string())
"""
SCRIPT = [
    call("python", code=PLOT),
    "Both regions grow. One value is missing: **south** has no `revenue` for 2026-03.",
    reply("First, the columns.", calls=[call("read", path="sales.csv")]),
    call("write", path="report.py", content=REPORT),
    "`report.py` prints each region's total, and skips the missing month.",
    "done",
]
