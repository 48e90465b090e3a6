"""One static archive that holds a library with all its dependencies, and hides them."""

def _static_archive_impl(ctx):
    context = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    whole = []
    as_needed = []
    for linker_input in context.linking_context.linker_inputs.to_list():
        for library in linker_input.libraries:
            archive = library.pic_static_library or library.static_library
            (whole if library.alwayslink else as_needed).append(archive)
    arguments = ctx.actions.args()
    arguments.add_all([ctx.var["tools"], ctx.outputs.out, ctx.attr.exports])
    arguments.add_all(["-Wl,--whole-archive"] + whole + ["-Wl,--no-whole-archive"])
    arguments.add_all(as_needed)
    ctx.actions.run(
        executable = ctx.executable._script,
        arguments = [arguments],
        inputs = whole + as_needed,
        outputs = [ctx.outputs.out],
        mnemonic = "StaticArchive",
        use_default_shell_env = True,
    )

static_archive = rule(
    implementation = _static_archive_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo], doc = "Libraries with alwayslink."),
        "exports": attr.string(doc = "A wildcard for the symbols that stay global."),
        "out": attr.output(),
        "_script": attr.label(
            default = ":static_archive.sh",
            allow_single_file = True,
            executable = True,
            cfg = "exec",
        ),
    },
)
