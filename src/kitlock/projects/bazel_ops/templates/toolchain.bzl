"""A C++ toolchain whose compiler and linker are one script."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")

def _mode(name, flags):
    sets = [flag_set(actions = ["c-compile", "c++-compile"], flag_groups = [flag_group(flags = flags)])]
    return feature(name = name, flag_sets = sets)

def _config(ctx):
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = "kitlock",
        host_system_name = "local",
        target_system_name = "local",
        target_cpu = ctx.attr.cpu,
        target_libc = ctx.attr.libc,
        compiler = ctx.attr.compiler,
        abi_version = "local",
        abi_libc_version = "local",
        tool_paths = [tool_path(name = name, path = path) for name, path in ctx.attr.tools.items()],
        features = [feature(name = "supports_pic", enabled = True), _mode("opt", ["-O2"]), _mode("dbg", ["-g"])],
    )

toolchain_config = rule(
    implementation = _config,
    attrs = {"cpu": attr.string(), "libc": attr.string(), "compiler": attr.string(), "tools": attr.string_dict()},
    provides = [CcToolchainConfigInfo],
)
