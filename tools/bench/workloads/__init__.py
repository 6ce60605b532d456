"""Every workload, by name. A framework is imported only when one of its workloads is built."""

from tools.bench.workloads import numpy_workloads, paddle_workloads, torch_workloads

WORKLOADS = {
    workload.name: workload
    for module in (numpy_workloads, torch_workloads, paddle_workloads)
    for workload in module.WORKLOADS
}
