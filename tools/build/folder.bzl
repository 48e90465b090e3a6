"""A folder of copies, laid out for shipping."""

def _folder_impl(ctx):
    out = ctx.actions.declare_directory(ctx.label.name)
    inputs = []
    groups = {}
    for target, destination in ctx.attr.contents.items():
        root, _, destination = destination.rpartition("=")
        for file in target[DefaultInfo].files.to_list():
            below = file.short_path.partition(root)[2] if root else file.basename
            groups.setdefault((destination + below).rpartition("/")[0], []).append(file.path)
            inputs.append(file)
    command = "mkdir -p '{0}/{1}' && cp -RL '{2}' '{0}/{1}' && chmod -R u+w '{0}'"
    ctx.actions.run_shell(
        command = " && ".join([
            command.format(out.path, folder, "' '".join(files))
            for folder, files in groups.items()
        ]),
        inputs = inputs,
        outputs = [out],
        execution_requirements = {"no-cache": "1"},
        mnemonic = "Folder",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))]

folder = rule(
    implementation = _folder_impl,
    attrs = {
        "contents": attr.label_keyed_string_dict(
            allow_files = True,
            doc = """Where each target's files go. `to/` takes them by their base names, and
                     `from/=to/` by what follows `from/` in their paths.""",
        ),
    },
)
