"""Build two modules side by side, connect them, and look at the result before it lands.

Run it in a git repository, with an endpoint set up by `summonr login`.
"""

from summonr import Budget, Lane, Plan, Team

plan = Plan(
    lanes=[
        Lane(
            slug="prices",
            instructions="Write prices.py with total(items), and its unittest tests.",
            files=["prices.py", "test_prices.py"],
        ),
        Lane(
            slug="stock",
            instructions="Write stock.py with reserve(item, count), and its unittest tests.",
            files=["stock.py", "test_stock.py"],
        ),
    ],
    integration="Write checkout.py, which reserves each item and returns the total.",
)
team = Team(check="python -m unittest", budget=Budget(tokens=2_000_000))

result = team.run(plan, review=True)
print(result)
if result.status == "review" and input("Land it? [y/N] ") == "y":
    print(result := team.merge())
raise SystemExit(result.exit_code)
