"""How often OnLinRel's intervals hold the arms' means, with and without its residual.

python experiments/interval_coverage.py
"""

import onlinrel_jax as ol

policies = {"paper": ol.OnLinRel(), "residual": ol.OnLinRel(residual=True), "LinRel": ol.LinRel()}
result = ol.simulate(
    policies, ol.LinearBandit(), 5000, instances=1024, record=[100], traces=["misses"]
)
result["some_miss"] = result["misses"] > 0
result["some_late_miss"] = result["misses"] > result["misses"].sel(round=100)
for metric, title in {
    "some_miss": "The share of runs in which an interval ever missed; δ allows 0.1",
    "some_late_miss": "The same after round 100",
    "misses": "Rounds with a miss",
    "regret": "Regret",
}.items():
    print(f"\n{title}\n{ol.summarize(result, metric=metric)[['mean', 'se']].round(4)}")
