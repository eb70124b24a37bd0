// From `lighting` (its lights, harmonics and camera, as in chromeball's JSON export) to three.js objects.

import * as THREE from "three";

const UP = new THREE.Vector3(0, 1, 0);
const BLUR_TEXELS = 3; // three.js takes five samples of a shadow map, so a wider blur is grainy
const CASTER_METRES = 0.25; // a shadow is as soft as that of a thing this far from the ground

const vector = (values) => new THREE.Vector3().fromArray(values);
const harmonics = (triples) => new THREE.SphericalHarmonics3().fromArray(triples.flat());

// The photo's camera, above the origin. The ground is y = 0.
export function photoCamera(lighting) {
  const { vertical_fov_degrees, aspect, position, forward, up } = lighting.camera;
  const camera = new THREE.PerspectiveCamera(vertical_fov_degrees, aspect, 0.01, 1000);
  const rotation = new THREE.Matrix4().lookAt(new THREE.Vector3(), vector(forward), vector(up));
  camera.position.fromArray(position);
  camera.quaternion.setFromRotationMatrix(rotation);
  return camera;
}

// A key light that casts shadows within `reach` metres of `focus`. Add its target to the scene too.
export function keyLight({ direction, colour, strength, angular_diameter_degrees }, focus, reach) {
  const light = new THREE.DirectionalLight(new THREE.Color().fromArray(colour), strength);
  light.target.position.copy(focus);
  light.position.fromArray(direction).multiplyScalar(2 * reach).add(focus);
  light.castShadow = true;

  // A wide light gets a coarse shadow map, which blurs further.
  const blurMetres = CASTER_METRES * Math.sin(THREE.MathUtils.degToRad(angular_diameter_degrees / 2));
  const texels = THREE.MathUtils.clamp(Math.round((2 * reach * BLUR_TEXELS) / blurMetres), 64, 2048);
  const texelMetres = (2 * reach) / texels;
  light.shadow.mapSize.set(texels, texels);
  light.shadow.radius = Math.max(1, blurMetres / texelMetres);
  light.shadow.normalBias = (1 + light.shadow.radius / 2) * texelMetres;
  Object.assign(light.shadow.camera, { left: -reach, right: reach, bottom: -reach, top: reach, far: 4 * reach });
  return light;
}

// Spherical harmonics as a small map, for scene.environment.
export function harmonicEnvironment(triples) {
  const [width, height] = [64, 32];
  const sh = harmonics(triples);
  const texels = [];
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const polar = Math.PI * (1 - (row + 0.5) / height);
      const azimuth = Math.PI * (1.5 - (2 * (column + 0.5)) / width);
      const direction = new THREE.Vector3().setFromSphericalCoords(1, polar, azimuth);
      const radiance = sh.getAt(direction, new THREE.Vector3());
      texels.push(...radiance.clampScalar(0, 65504), 1);
    }
  }
  const halves = Uint16Array.from(texels, THREE.DataUtils.toHalfFloat);
  const map = new THREE.DataTexture(halves, width, height, THREE.RGBAFormat, THREE.HalfFloatType);
  map.mapping = THREE.EquirectangularReflectionMapping;
  map.magFilter = map.minFilter = THREE.LinearFilter;
  map.needsUpdate = true;
  return map;
}

// Ground that multiplies the picture behind it by the share of its light that is not blocked, in each colour.
export function shadowCatcher(lighting) {
  const ambient = harmonics(lighting.sh).getIrradianceAt(UP, new THREE.Vector3()).addScalar(1e-9);
  const total = ambient.clone();
  for (const { irradiance, direction } of lighting.lights) {
    total.addScaledVector(vector(irradiance), Math.max(0, direction[1]));
  }
  const material = new THREE.MeshLambertMaterial({
    color: new THREE.Color().setFromVector3(new THREE.Vector3().setScalar(Math.PI).divide(total)),
    emissive: new THREE.Color().setFromVector3(ambient.divide(total)),
    blending: THREE.MultiplyBlending,
    premultipliedAlpha: true,
    transparent: true,
    depthWrite: false,
    toneMapped: false,
    fog: false,
  });
  // The emissive share stands for the ambient light, so that open ground comes to exactly 1.
  material.onBeforeCompile = (shader) => {
    const share = "outgoingLight = min(reflectedLight.directDiffuse + totalEmissiveRadiance, 1.0);";
    shader.fragmentShader = shader.fragmentShader.replace("#include <opaque_fragment>", `${share}\n$&`);
  };
  const ground = new THREE.Mesh(new THREE.PlaneGeometry(200, 200).rotateX(-Math.PI / 2), material);
  ground.name = "Shadow catcher";
  ground.receiveShadow = true;
  ground.renderOrder = -1; // before glass and other transparent things
  return ground;
}

// Shows a picture behind everything, in its own colours. It fills the canvas, so give that the camera's aspect.
export function showBackdrop(scene, texture) {
  texture.colorSpace = THREE.SRGBColorSpace;
  scene.background = texture;
  return texture;
}
