"""Pulling images on an API server that has no image volumes."""

import pytest

from tests.integration.image_volumes import a_restart_writes_nothing, pulling, says, try_an_image_volume
from tests.objects import node


def test_without_image_volumes_the_room_is_held_and_nothing_is_written_again(cluster):
    if "image" in try_an_image_volume(cluster, cluster.namespace)["spec"]["volumes"][0]:
        pytest.skip("this version has image volumes by default")
    cluster.create(node("a"), *pulling("init:1"))
    operator = cluster.operator()
    says(cluster, "the cluster has no image volumes")
    assert [each["metadata"]["generation"] for each in cluster.holders()] == [1]
    a_restart_writes_nothing(cluster, operator)
