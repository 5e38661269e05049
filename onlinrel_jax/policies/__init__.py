"""The built-in policies. A line here brings one into `ol`, study files, the tests and the docs."""

from onlinrel_jax.policies.forgetting import DiscountedLinUCB as DiscountedLinUCB
from onlinrel_jax.policies.forgetting import SlidingWindowLinUCB as SlidingWindowLinUCB
from onlinrel_jax.policies.greedy import EpsilonGreedy as EpsilonGreedy
from onlinrel_jax.policies.greedy import Greedy as Greedy
from onlinrel_jax.policies.greedy import SquareCB as SquareCB
from onlinrel_jax.policies.linrel import LinRel as LinRel
from onlinrel_jax.policies.linucb import GPUCB as GPUCB
from onlinrel_jax.policies.linucb import OFUL as OFUL
from onlinrel_jax.policies.linucb import LinUCB as LinUCB
from onlinrel_jax.policies.logistic import Logistic as Logistic
from onlinrel_jax.policies.onlinrel import OnLinRel as OnLinRel
from onlinrel_jax.policies.staged import SupLinRel as SupLinRel
from onlinrel_jax.policies.staged import SupLinUCB as SupLinUCB
from onlinrel_jax.policies.thompson import LangevinTS as LangevinTS
from onlinrel_jax.policies.thompson import LinTS as LinTS
from onlinrel_jax.policies.uniform import Uniform as Uniform
