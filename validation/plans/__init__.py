"""The launches that our accuracy is measured on: seeded, and drawn with no help from the model.

A plan is a function of a seed that gives rows of a family and its parameters.
"""

from perfmodel.validation.plans.gemm import gemm_plan
from perfmodel.validation.plans.matmul import matmul_plan
from perfmodel.validation.plans.memory import memory_plan
from perfmodel.validation.plans.sparse import sparse_plan

PLANS = {"gemm": gemm_plan, "memory": memory_plan, "matmul": matmul_plan, "sparse": sparse_plan}
