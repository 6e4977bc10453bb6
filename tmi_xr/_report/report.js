const paints = JSON.parse(document.getElementById("paints").textContent)
const menu = document.getElementById("menu")
function recolour() {
  const points = Bokeh.documents[0]?.get_model_by_name("points")
  if (!points) return setTimeout(recolour, 10)
  const {codes, texts, shades} = paints[menu.selectedIndex], source = points.data_source
  source.data = {...source.data, shade: codes.map(code => shades[code]), text: codes.map(code => texts[code])}
  points.glyph.fill_color = {field: "shade"}
  document.querySelectorAll(".option").forEach((option, place) => option.hidden = place != menu.selectedIndex)
}
menu.addEventListener("change", recolour)
recolour()
