"""The list of names."""

from service import Service, dense_model


def test_names_are_listed_at_their_current_versions_and_keep_their_places(tmp_path):
    with Service(tmp_path, "--workers", "0") as service:
        assert service.get("/names").json() == {"items": [], "next": None}
        old, new = service.upload(dense_model(0), "a"), service.upload(dense_model(1), "gone")
        service.put("/names/b", json={"model": old})
        service.put("/names/c", json={"model": new})
        service.delete("/names/gone")

        first = service.get("/names", params={"limit": 2}).json()
        assert first["items"] == [{"name": "c", "model": new, "version": 1}, {"name": "b", "model": old, "version": 1}]
        service.put("/names/a", json={"model": new})
        rest = service.get("/names", params={"limit": 2, "cursor": first["next"]}).json()
        assert rest == {"items": [{"name": "a", "model": new, "version": 2}], "next": None}
