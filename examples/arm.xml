<mujoco model="arm">
  <option timestep="0.01" gravity="0 0 0"/>
  <default>
    <joint axis="0 0 1" damping="0.3" armature="0.02"/>
    <geom contype="0" conaffinity="0" density="200" rgba="0.85 0.55 0.25 1"/>
    <motor ctrlrange="-2 2"/>
  </default>
  <worldbody>
    <camera pos="0 0 1.7"/>
    <geom type="plane" size="2 2 0.1" pos="0 0 -0.05" rgba="0.4 0.45 0.5 1"/>
    <geom name="goal" size="0.04" pos="0.25 0.35 0" rgba="0.2 0.75 0.35 1"/>
    <body>
      <joint name="shoulder"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.025"/>
      <body pos="0.3 0 0">
        <joint name="elbow"/>
        <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
        <body name="hand" pos="0.3 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder"/>
    <motor joint="elbow"/>
  </actuator>
</mujoco>
