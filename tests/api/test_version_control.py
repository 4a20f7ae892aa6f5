from kitlock import Options, configure


def test_a_project_is_told_once_what_to_commit(workstation, project):
    def notes(**keywords):
        events = []
        configure(project, Options(root=workstation), listener=events.append, **keywords)
        return [event.text for event in events if event.kind == "note"]

    assert notes(dry_run=True) == []
    (note,) = notes()
    assert note.startswith("commit kitlock.lock")
    assert note.endswith(".gitignore: build/kitlock/, build/compile_commands.json")
    assert notes() == []
    (project / "kitlock.lock").unlink()
    assert notes() == []
    assert not (project / ".gitignore").exists()


def test_a_debug_builds_folder_is_named_whole(workstation, project):
    events = []
    configure(project, Options(root=workstation, debug=True), listener=events.append)
    (note,) = (event.text for event in events if event.kind == "note")
    assert note.endswith(".gitignore: build/kitlock/, build/kitlock-debug/, build/compile_commands.json")
