"""Clusters: where a coordinator's workers and parameter servers run."""

from shardwise._cluster.cluster import Cluster, Member, role_from_env
from shardwise._cluster.cluster import role_number as role_number
from shardwise._cluster.credentials import Credentials
from shardwise._cluster.credentials import credentials_struct as credentials_struct
from shardwise._cluster.local import LocalCluster
from shardwise._cluster.ray_cluster import RayCluster

__all__ = ["Cluster", "Credentials", "LocalCluster", "Member", "RayCluster", "role_from_env"]
