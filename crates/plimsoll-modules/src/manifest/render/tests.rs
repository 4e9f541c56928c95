use super::*;

fn manifest(spec: Value) -> Manifest {
    let mut whole = json!({"install": {"name": "raw-manifest", "source": {}}, "remote": false});
    map(&mut whole).extend(spec.as_object().unwrap().clone());
    serde_json::from_value(json!({"metadata": {"namespace": "home", "name": "m"}, "spec": whole}))
        .unwrap()
}

fn workload(kind: &str, name: &str, pod: Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": kind,
        "metadata": {"name": name, "namespace": "a", "labels": {"own": "label"}},
        "spec": {"template": {"metadata": {"labels": {"app": name}}, "spec": pod}},
    })
}

#[test]
fn objects_are_marked_and_their_pod_templates_are_not() {
    let layer = [workload("Deployment", "a", json!({"containers": [{"image": "app:1"}]}))];
    let [object] = &render(&layer, &manifest(json!({})), None).unwrap()[..] else { panic!() };
    assert_eq!(object["spec"], layer[0]["spec"]);
    let labels = json!({"own": "label", "app.kubernetes.io/component": "m", "app.kubernetes.io/part-of": "Kyma"});
    assert_eq!(object["metadata"]["labels"], labels);
    assert_eq!(object["metadata"]["annotations"][annotation::OWNED_BY], "home/m");
}

#[test]
fn images_are_localized_by_name_and_tag_in_deployments_and_stateful_sets() {
    let pod = |image: &str| {
        let env = json!([
            {"name": "SIDECAR", "value": image},
            {"name": "FLAG", "value": "--image=far.example/x/app:1"},
            {"name": "FROM", "valueFrom": {}},
        ]);
        json!({
            "containers": [{"image": image, "env": env}, {"image": "far.example/x/app:2"}],
            "initContainers": [{"image": image}],
        })
    };
    let (far, near) = ("far.example/x/app:1", "near.example/app:1");
    let layer =
        ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| workload(kind, "a", pod(far)));
    let objects = render(&layer, &manifest(json!({"localizedImages": [near]})), None).unwrap();
    let pods: Vec<_> = objects.iter().map(|it| it["spec"]["template"]["spec"].clone()).collect();
    assert_eq!(pods, [pod(near), pod(near), pod(far)]);

    let failure = render(&layer, &manifest(json!({"localizedImages": ["No Image"]})), None);
    assert!(failure.unwrap_err().why().message().starts_with("spec.localizedImages"));
}

#[test]
fn the_pull_secret_goes_last_and_its_variable_only_to_the_manager() {
    let pod =
        json!({"imagePullSecrets": [{"name": "own"}], "containers": [{"env": [{"name": "A"}]}]});
    let layer = ["manager", "other"].map(|name| workload("Deployment", name, pod.clone()));
    let secrets = json!([{"name": "own"}, {"name": "pull"}]);
    let env = json!([{"name": "A"}, {"name": PULL_SECRET_VARIABLE, "value": "pull"}]);
    let told = json!({"imagePullSecrets": secrets, "containers": [{"env": env}]});
    let untold = json!({"imagePullSecrets": secrets, "containers": pod["containers"]});

    let manager = json!({"group": "apps", "version": "v1", "kind": "Deployment", "namespace": "a", "name": "manager"});
    for (spec, other) in [(json!({"manager": manager}), &untold), (json!({}), &told)] {
        let objects = render(&layer, &manifest(spec), Some("pull")).unwrap();
        assert_eq!(objects[0]["spec"]["template"]["spec"], told);
        assert_eq!(objects[1]["spec"]["template"]["spec"], *other);
    }

    let failure = render(&[workload("Deployment", "a", told)], &manifest(json!({})), Some("pull"));
    assert!(failure.unwrap_err().why().message().contains("sets SKR_IMG_PULL_SECRET itself"));
}

#[test]
fn fields_of_the_wrong_shape_cause_no_panic() {
    for odd in [json!([1]), json!("text"), json!(null), json!({"containers": [3, {"env": 4}]})] {
        let mut object = workload("Deployment", "a", odd.clone());
        object["metadata"]["labels"] = odd;
        let spec = manifest(json!({"localizedImages": ["app:1"]}));
        assert_eq!(render(&[object], &spec, Some("pull")).unwrap().len(), 1);
    }
}

#[test]
fn too_many_objects_are_refused() {
    let failure =
        render(&vec![json!({}); MOST_OBJECTS + 1], &manifest(json!({})), None).unwrap_err();
    assert!(failure.why().message().contains("limit of 3000 objects"));
}

#[test]
fn namespaces_follow_the_kind_and_the_first_duplicate_wins() {
    let object = |version: &str, kind: &str, namespace: Option<&str>| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a", "namespace": namespace}});
    let objects = vec![
        object("x/v1", "Local", None),
        object("x/v2", "Local", Some("default")),
        object("x/v1", "Global", Some("a")),
        object("x/v1", "Unknown", None),
    ];
    let placed = place(objects, |id| (id.kind != "Unknown").then(|| id.kind == "Local"));
    let outline: Vec<_> = placed.iter().map(|(id, _)| format!("{} {id}", id.version)).collect();
    assert_eq!(outline, ["v1 Local default/a", "v1 Global a", "v1 Unknown a"]);
    assert!(placed.iter().all(|(id, object)| *id == Id::of(object)));
}
