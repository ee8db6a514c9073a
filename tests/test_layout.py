"""What the import contracts cannot say: that not even a folder and its own subfolder import each other."""

import grimp


def test_no_two_folders_import_each_other():
    graph = grimp.build_graph("mcp_audit", cache_dir=None)

    def folder_of(module):
        return module if graph.find_children(module) else module.rpartition(".")[0]

    imports = {
        (folder_of(module), folder_of(imported))
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
    }
    # The modules at the top, such as `sdk` and `errors`, each have a row of their own in the contract.
    between = {(one, other) for one, other in imports if one != other and "mcp_audit" not in (one, other)}
    assert ("mcp_audit.hooks", "mcp_audit.pipeline") in between
    assert [pair for pair in between if pair[::-1] in between] == []
