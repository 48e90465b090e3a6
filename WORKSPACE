workspace(name = "shardwise")

load("//third_party:repositories.bzl", "third_party_repositories")

third_party_repositories()
