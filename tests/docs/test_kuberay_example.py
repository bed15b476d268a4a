"""examples/kuberay.yaml. KubeRay's CRD is not in this repository: KUBERAY_CRD names its file."""

import os
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml
from folders import ROOT
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)

from warpwatch_orchestrator.settings import Settings
from warpwatch_workers.cluster.reservations import ACCELERATOR_PREFIX
from warpwatch_workers.cluster.shared_cluster import accelerator_type_in

CLUSTER, SERVER, _ = yaml.safe_load_all((ROOT / "examples/kuberay.yaml").read_text())


def test_rays_autoscaler_reads_a_group_that_starts_empty_and_has_what_warpwatch_asks_for():
    in_namespace = CLUSTER | {"metadata": CLUSTER["metadata"] | {"namespace": "default"}}
    group = _derive_autoscaling_config_from_ray_cr(in_namespace)["available_node_types"]["h100"]
    assert (group["min_workers"], group["resources"]["GPU"]) == (0, 8)
    assert ACCELERATOR_PREFIX + accelerator_type_in("NVIDIA H100 80GB HBM3") in group["resources"]
    assert CLUSTER["spec"]["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]


def test_the_server_has_only_real_settings_and_names_the_clusters_head():
    (container,) = SERVER["spec"]["template"]["spec"]["containers"]
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    settings = {f"WARPWATCH_{name.upper()}" for name in Settings.model_fields}
    assert variables.keys() - settings == {"RAY_AUTH_TOKEN"}
    assert variables["WARPWATCH_RAY"] == f"{CLUSTER['metadata']['name']}-head-svc:6379"


def without_unknown_fields(schema):
    """`kubectl apply` refuses a field that the schema does not list, but JSON Schema allows it."""
    for child in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        without_unknown_fields(child)
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


@pytest.mark.skipif("KUBERAY_CRD" not in os.environ, reason="KUBERAY_CRD is not set")
def test_the_cluster_validates_against_the_crd():
    crd = yaml.safe_load(Path(os.environ["KUBERAY_CRD"]).read_text())
    (version,) = (version for version in crd["spec"]["versions"] if version["name"] == "v1")
    validator = jsonschema.Draft4Validator(
        without_unknown_fields(version["schema"]["openAPIV3Schema"])
    )
    validator.validate(CLUSTER)
    assert not validator.is_valid(CLUSTER | {"spec": CLUSTER["spec"] | {"autoscaling": True}})
