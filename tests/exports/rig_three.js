// Runs in the browser: renders the pole and the six views under an exported module, in linear light.
import * as THREE from "three";
import { EXRLoader } from "three/addons/loaders/EXRLoader.js";

export async function render(exported, rig) {
  const { addBackdrop, addLighting, addShadowCatcher, createCamera, createLightProbe, lighting } = exported;
  const renderer = new THREE.WebGLRenderer();
  renderer.shadowMap.enabled = true;

  function picture(scene, camera, width, height) {
    const target = new THREE.WebGLRenderTarget(width, height, { type: THREE.FloatType });
    const values = new Float32Array(4 * width * height);
    renderer.setRenderTarget(target);
    renderer.render(scene, camera);
    renderer.readRenderTargetPixels(target, 0, 0, width, height, values);
    return Array.from(values);
  }

  function views(background) {
    const sky = Object.assign(new THREE.Scene(), { background });
    return rig.views.map(({ forward, up }) => {
      const camera = new THREE.PerspectiveCamera(rig.view_fov, 1);
      camera.up.fromArray(up);
      camera.lookAt(...forward);
      return picture(sky, camera, rig.view_size, rig.view_size);
    });
  }

  const scene = new THREE.Scene();
  const { map } = await addLighting(scene);
  const [x, y, z] = rig.top;
  for (const [geometry, color] of [
    [new THREE.PlaneGeometry(200, 200).rotateX(-Math.PI / 2), "white"],
    [new THREE.CylinderGeometry(0.015, 0.015, y).translate(x, y / 2, z), "black"],
    [new THREE.SphereGeometry(rig.radius).translate(x, y, z), "black"],
  ]) {
    const mesh = new THREE.Mesh(geometry, new THREE.MeshPhysicalMaterial({ color, specularIntensity: 0 }));
    scene.add(Object.assign(mesh, { castShadow: color === "black", receiveShadow: true }));
  }

  // EXRLoader gives the bottom row first, and a cube's faces start with the top one.
  const faces = await Promise.all(Object.values(lighting.ambient_cube).map((name) => new EXRLoader().loadAsync(name)));
  const cube = Object.assign(new THREE.CubeTexture(faces), { type: THREE.HalfFloatType, flipY: true, needsUpdate: true });

  const pole = picture(scene, createCamera(), ...rig.size);

  // The photo and the shadow catcher take the white ground's place, on the canvas itself.
  scene.remove(scene.children.find((child) => child.isMesh && !child.castShadow));
  await addBackdrop(scene);
  addShadowCatcher(scene);
  renderer.setRenderTarget(null);
  renderer.setSize(...rig.size);
  renderer.toneMapping = THREE.ACESFilmicToneMapping;
  renderer.render(scene, createCamera());
  const composite = renderer.domElement.toDataURL();
  renderer.toneMapping = THREE.NoToneMapping;

  const cheap = new THREE.Scene().add(createLightProbe());
  const white = new THREE.MeshPhysicalMaterial({ color: "white", specularIntensity: 0 });
  cheap.add(new THREE.Mesh(new THREE.SphereGeometry(1, 64, 32), white));
  const probeLit = rig.views.map(({ forward, up }) => {
    const camera = new THREE.PerspectiveCamera(1, 1);
    camera.position.fromArray(forward).multiplyScalar(3);
    camera.up.fromArray(up);
    camera.lookAt(0, 0, 0);
    return picture(cheap, camera, 1, 1).slice(0, 3);
  });

  return {
    probeLit,
    pole,
    composite,
    views: views(map),
    cubeViews: views(cube),
    probeUp: createLightProbe().sh.getIrradianceAt(new THREE.Vector3(0, 1, 0), new THREE.Vector3()).toArray(),
  };
}
